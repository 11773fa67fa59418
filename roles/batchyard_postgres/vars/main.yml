---
batchyard_postgres_psql: runuser --user postgres -- psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1
batchyard_postgres_serves_others: >-
  {{ (groups.batchyard_dispatchers | default([]) + groups.batchyard_rollup | default([])) | difference([inventory_hostname]) is truthy }}
