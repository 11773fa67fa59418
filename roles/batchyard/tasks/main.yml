---
- name: Gather the few facts that the roles use
  ansible.builtin.setup:
    gather_subset: "{{ ['!all', '!min', 'distribution', 'pkg_mgr'] + ['hardware'] * batchyard_is_node }}"
  vars:
    batchyard_is_node: "{{ ('batchyard_nodes' in group_names) | int }}"
  when: ansible_facts.pkg_mgr is not defined or (batchyard_is_node | int > 0 and ansible_facts.memtotal_mb is not defined)
