---
- name: Install system packages
  block:
    - name: Install {{ batchyard_packages | join(', ') }}
      ansible.builtin.package:
        name: "{{ batchyard_packages }}"
  # Only then, so that a host that has them needs no mirror.
  rescue:
    - name: Refresh the package lists and try again
      ansible.builtin.package:
        name: "{{ batchyard_packages }}"
        update_cache: true
