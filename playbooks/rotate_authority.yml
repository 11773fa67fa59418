---
- name: Check
  hosts: batchyard_*
  any_errors_fatal: true
  become: true
  gather_facts: false
  pre_tasks:
    - name: Refuse to leave hosts out
      ansible.builtin.fail:
        msg: A host that misses this is locked out, so it takes no --limit.
      when: ansible_limit is defined
  roles: [batchyard.cluster.batchyard_manifest]

- name: Have every daemon trust new authorities too
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_strict: true
    batchyard_certificates_authority_step: announce

- name: Give every daemon a key that they have certified
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_strict: true
    batchyard_certificates_authority_step: adopt

- name: Stop trusting the old ones
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_strict: true
    batchyard_certificates_authority_step: forget
