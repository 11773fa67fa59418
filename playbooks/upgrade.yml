---
- name: Back up, and stage the release everywhere before any host uses it
  hosts: ~batchyard_(dispatchers|nodes|login|admin|rollup|profiles)$
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard_manifest]
  tasks:
    - name: Make a backup
      ansible.builtin.import_tasks: tasks/backup.yml

    - name: Stage the release
      ansible.builtin.import_role:
        name: batchyard.cluster.batchyard_runtime
        tasks_from: stage

    - name: Ask both releases how they talk to shepherds
      ansible.builtin.command:
        cmd: "{{ item }} releases.interface"
        stdin: "{}"
      loop: ["{{ batchyard_helper }}", "{{ batchyard_runtime_helper }}"]
      when: "'batchyard_nodes' in group_names"
      register: batchyard_upgrade_interfaces
      changed_when: false

# Together, so that an old one never takes over a store that a new one has migrated.
- name: Upgrade the dispatchers
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_hosts: batchyard_dispatchers
    batchyard_strict: true
    batchyard_runtime_upgrade: true

- name: Upgrade the other hosts, a few at a time
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_hosts: batchyard_*:!batchyard_dispatchers
    batchyard_batch: "{{ batchyard_upgrade_batch | default([1, '10%', '25%']) }}"
    batchyard_strict: true
    batchyard_runtime_upgrade: true

- name: Remove the releases that no job uses
  hosts: ~batchyard_(dispatchers|nodes|login|admin|rollup|profiles)$
  become: true
  gather_facts: false
  roles:
    - role: batchyard.cluster.batchyard_runtime
      batchyard_runtime_upgrade: true
