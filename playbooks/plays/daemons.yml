---
- name: Bring the daemons up to date, and run a job
  hosts:
    - "{{ batchyard_hosts | default('batchyard_*') }}"
    - "&~batchyard_(dispatchers|nodes|login|admin|rollup|profiles)$"
  serial: "{{ batchyard_batch | default('100%') }}"
  any_errors_fatal: "{{ batchyard_strict | default(false) }}"
  become: true
  gather_facts: false
  pre_tasks:
    - name: Drain the nodes whose jobs could not run through the upgrade
      ansible.builtin.include_tasks: ../tasks/drain.yml
      when: batchyard_upgrade_interfaces is defined
  roles:
    - batchyard.cluster.batchyard_certificates
  tasks:
    - name: Run the dispatcher
      ansible.builtin.include_role:
        name: batchyard.cluster.batchyard_dispatcher
      when: "'batchyard_dispatchers' in group_names"

    - name: Run the gateway
      ansible.builtin.include_role:
        name: batchyard.cluster.batchyard_gateway
      when: batchyard_gateway_role != ''

    - name: Apply the manifest
      ansible.builtin.import_role:
        name: batchyard.cluster.batchyard_manifest
        tasks_from: publish
        rolespec_validate: false
      when: batchyard_publish | default(false)

    - name: Run the container service
      ansible.builtin.include_role:
        name: batchyard.cluster.batchyard_containers
      when: "'batchyard_nodes' in group_names"

    - name: Run the rollup daemon
      ansible.builtin.include_role:
        name: batchyard.cluster.batchyard_rollup
      when: "'batchyard_rollup' in group_names"

    - name: Run the profile merger
      ansible.builtin.include_role:
        name: batchyard.cluster.batchyard_profiles
      when: "'batchyard_profiles' in group_names"

    - name: Wait for the nodes, and run a job on those that are idle
      ansible.builtin.command:
        cmd: "{{ batchyard_helper }} cluster.admit"
        stdin: "{{ batchyard_request | to_json }}"
      vars:
        batchyard_request:
          nodes: "{{ batchyard_play_nodes }}"
          seconds: "{{ batchyard_join_seconds }}"
          user: "{{ batchyard_smoke_user }}"
      delegate_to: "{{ batchyard_first_dispatcher }}"
      run_once: true # noqa: run-once[task]
      register: batchyard_smoke
      changed_when: batchyard_smoke.rc == 0 and (batchyard_smoke.stdout | from_json).changed

    - name: Say where it ran
      ansible.builtin.debug:
        msg: "{{ (batchyard_smoke.stdout | from_json).news }}"
      run_once: true # noqa: run-once[task]
      when: not ansible_check_mode
