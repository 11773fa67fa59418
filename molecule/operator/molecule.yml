---
# A Kubernetes control plane with no node. tests/molecule/test_operator_role.py starts it and runs this.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory/hosts.yml"]
scenario:
  test_sequence: [converge, idempotence, verify]
