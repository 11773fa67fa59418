---
- name: Install the rollup daemon and the profile merger beside Slurm
  hosts: host1
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard_rollup, batchyard.cluster.batchyard_profiles]
