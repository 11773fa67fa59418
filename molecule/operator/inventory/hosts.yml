---
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      batchyard_operator_image: registry.example/batchyard:1
      batchyard_operator_values: {clusterDomain: lab.example}
      batchyard_operator_wait: false
