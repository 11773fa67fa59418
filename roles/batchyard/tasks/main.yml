---
- name: Gather the few facts that the roles use
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr, "{{ 'hardware' if 'batchyard_nodes' in group_names else 'distribution' }}"]
  when: ansible_facts.pkg_mgr is not defined or ('batchyard_nodes' in group_names and ansible_facts.memtotal_mb is not defined)
