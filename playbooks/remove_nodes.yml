---
- name: Retire the nodes
  hosts: batchyard_dispatchers[0]
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard_manifest]
  tasks:
    - name: Require nodes
      ansible.builtin.fail:
        msg: Name them with -e batchyard_remove=PATTERN, and keep them in the group batchyard_nodes until they are gone.
      when: batchyard_leaving is falsy or batchyard_leaving is not subset(groups.batchyard_nodes)

    - name: Apply the manifest
      ansible.builtin.import_role:
        name: batchyard.cluster.batchyard_manifest
        tasks_from: publish

    - name: Wait for their jobs to end
      ansible.builtin.command:
        cmd: "{{ batchyard_helper }} cluster.await_removal"
        stdin: "{{ {'nodes': batchyard_leaving, 'seconds': batchyard_drain_seconds} | to_json }}"
      changed_when: false

- name: Take the container service off them
  hosts: "{{ batchyard_remove | default('!all', true) }}"
  ignore_unreachable: true
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard]
  tasks:
    - name: Uninstall what they no longer need
      ansible.builtin.import_tasks: tasks/uninstall.yml
      vars:
        batchyard_daemons: "{{ ['containers'] + (['gateway'] if batchyard_gateway_role == 'node' else []) }}"
        batchyard_everything: "{{ batchyard_gateway_role == 'node' and group_names | intersect(['batchyard_rollup', 'batchyard_profiles']) is falsy }}"
