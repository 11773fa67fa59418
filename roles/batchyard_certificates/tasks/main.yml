---
- name: Make the daemons' users
  ansible.builtin.import_tasks: ../../batchyard/tasks/users.yml
  vars:
    batchyard_users: "{{ batchyard_certificates_holders | map(attribute='owner') | reject('eq', 'root') | unique }}"

- name: Found each dispatcher's authority
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} keys.authority"
    stdin: "{{ batchyard_certificates_request | to_json }}"
  vars:
    batchyard_certificates_request:
      folder: "{{ batchyard_certificates_authority }}"
      owner: "{{ batchyard_user }}"
      step: "{{ batchyard_certificates_authority_step }}"
      check: "{{ ansible_check_mode }}"
  loop: "{{ groups.batchyard_dispatchers }}"
  delegate_to: "{{ item }}"
  run_once: true
  check_mode: false
  when: not ansible_check_mode or batchyard_manifest_deployed.content is defined
  register: batchyard_certificates_founded
  changed_when: batchyard_certificates_founded.rc == 0 and (batchyard_certificates_founded.stdout | from_json).changed

- name: Trust the authorities, and make a key for each daemon that needs one
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} keys.apply"
    stdin: "{{ batchyard_certificates_request | to_json }}"
  vars:
    batchyard_certificates_request:
      holders: "{{ batchyard_certificates_holders }}"
      signers: "{{ batchyard_certificates_authorities | map(attribute='signer') }}"
      trusted: "{{ batchyard_certificates_authorities | map(attribute='trusted') | flatten }}"
      replace: "{{ batchyard_certificates_replace | bool }}"
      check: "{{ ansible_check_mode }}"
  check_mode: false
  when: batchyard_runtime_usable and batchyard_certificates_founded is not skipped
  register: batchyard_certificates_applied
  changed_when: batchyard_certificates_applied.rc == 0 and (batchyard_certificates_applied.stdout | from_json).changed

- name: Certify the new keys
  when: not ansible_check_mode
  block:
    - name: Sign them on the first dispatcher
      ansible.builtin.command:
        cmd: "{{ batchyard_helper }} keys.sign"
        stdin: "{{ batchyard_certificates_request | to_json }}"
      vars:
        batchyard_certificates_request:
          folder: "{{ batchyard_certificates_authority }}"
          days: "{{ batchyard_certificates_days }}"
          applications: "{{ dict(ansible_play_batch | zip(batchyard_certificates_applications)) }}"
        batchyard_certificates_applications: >-
          {{ ansible_play_batch | map('extract', hostvars, ['batchyard_certificates_applied', 'stdout'])
             | map('from_json') | map(attribute='applications') }}
      delegate_to: "{{ batchyard_first_dispatcher }}"
      run_once: true
      when: batchyard_certificates_applications is any
      register: batchyard_certificates_signed
      changed_when: false

    - name: Install the certificates
      ansible.builtin.command:
        cmd: "{{ batchyard_helper }} keys.accept"
        stdin: "{{ {'applications': (batchyard_certificates_signed.stdout | from_json)[inventory_hostname]} | to_json }}"
      when: (batchyard_certificates_applied.stdout | from_json).applications is truthy
      register: batchyard_certificates_accepted
      changed_when: true
