---
# Needs nothing of Batchyard on the host.
- name: Leave ssh logins to sshd
  ansible.builtin.replace:
    path: /etc/pam.d/sshd
    regexp: '(?s)^# BEGIN Batchyard\n.*?^# END Batchyard\n'
  register: batchyard_containers_unguarded
  # 257: there is no such file.
  failed_when: batchyard_containers_unguarded is failed and batchyard_containers_unguarded.rc | default(0) != 257

- name: Remove the script that gave logins their job's variables
  ansible.builtin.file:
    path: /etc/profile.d/zz-batchyard-job.sh
    state: absent
  when: batchyard_containers_unguarded is changed # noqa: no-handler
