---
batchyard_operator_values: {}
batchyard_operator_namespace: batchyard-system
batchyard_operator_release: batchyard
batchyard_operator_chart: "{{ role_path }}/../../charts/batchyard"
batchyard_operator_kubeconfig: ""
batchyard_operator_helm: helm
batchyard_operator_wait: true
