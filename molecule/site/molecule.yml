---
# Three booted hosts with PostgreSQL. tests/molecule/test_site.py boots them, runs this, and goes on from there.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory/hosts.yml"]
scenario:
  test_sequence: [converge, idempotence, verify]
