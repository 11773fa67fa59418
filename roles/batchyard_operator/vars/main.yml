---
batchyard_operator_command: >-
  {{ [batchyard_operator_helm, '--namespace', batchyard_operator_namespace]
     + (['--kubeconfig', batchyard_operator_kubeconfig] if batchyard_operator_kubeconfig else []) }}
batchyard_operator_upgrade: >-
  {{ batchyard_operator_command + ['upgrade', batchyard_operator_release, batchyard_operator_chart]
     + ['--install', '--create-namespace', '--reset-values', '--values=-', '--output=json'] }}
batchyard_operator_input: "{{ batchyard_operator_values | combine({'image': batchyard_operator_image}) | to_json }}"
