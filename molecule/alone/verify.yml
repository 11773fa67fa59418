---
- name: Verify the daemons
  hosts: host1
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Ask each whether it has made a pass
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item }}/readyz
      loop: [9819, 9820]
      register: answer
      until: answer is success
      retries: 60
      delay: 1
