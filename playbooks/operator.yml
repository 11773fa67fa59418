---
- name: Install the operator into a Kubernetes cluster
  hosts: localhost
  gather_facts: false
  roles: [batchyard.cluster.batchyard_operator]
