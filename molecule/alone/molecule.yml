---
# The rollup daemon and the merger on a host of a Slurm site. tests/molecule/test_alone.py boots it and runs this.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory/hosts.yml"]
scenario:
  test_sequence: [converge, idempotence, verify]
