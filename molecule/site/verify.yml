---
- name: Verify the site
  hosts: batchyard_*
  gather_facts: false
  vars:
    ansible_pipelining: true
    ports: {host1: [9816, 9817, 9819], host2: [9816, 9818, 9820], host3: [9816, 9818]}
  tasks:
    - name: Ask each daemon whether it is ready
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item }}/readyz
      loop: "{{ ports[inventory_hostname] }}"
      register: answer
      until: answer is success
      retries: 60
      delay: 1

    - name: Find the smoke jobs in PostgreSQL
      ansible.builtin.command:
        cmd: runuser --user postgres -- psql --dbname batchyard -Atc 'SELECT count(*) FROM jobs'
      when: inventory_hostname == 'host1'
      register: jobs
      changed_when: false
      failed_when: jobs.stdout | int < 1

    - name: Run a job from the login host
      ansible.builtin.command:
        cmd: runuser --user nobody -- srun --nodes=2 --chdir=/ hostname
      when: inventory_hostname == 'host2'
      register: job
      changed_when: false
      failed_when: job.stdout_lines | sort != ['host2', 'host3']
