---
- name: Verify the operator
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read its deployment and its resource definition
      ansible.builtin.command:
        cmd: kubectl --namespace batchyard-system get deployment/batchyard-operator crd/batchclusters.batchyard.dev -o yaml
      register: found
      changed_when: false
      failed_when: "batchyard_operator_image not in found.stdout or '--cluster-domain=lab.example' not in found.stdout or found.rc != 0"
