---
all:
  hosts:
    host1:
      ansible_user: root
      ansible_python_interpreter: /usr/bin/python3
      batchyard_runtime_wheelhouse: /wheelhouse
      batchyard_rollup_slurm_url: mysql://reader:it's%20secret@/slurm_acct_db?unix_socket=/srv/mariadb/socket
      batchyard_profiles_slurm_dir: /srv/job profiles
      batchyard_profiles_settle_seconds: 1
