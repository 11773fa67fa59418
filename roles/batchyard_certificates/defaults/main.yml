---
batchyard_certificates_days: 90
batchyard_certificates_replace: false
batchyard_certificates_authority_step: ""
