---
# ansible-playbook -i examples/ansible/hosts.yml batchyard.cluster.site
all:
  vars:
    batchyard_runtime_wheel: "{{ inventory_dir }}/../../dist/batchyard-0.2.0-py3-none-any.whl"
  children:
    batchyard_database:
      hosts:
        db:
    batchyard_dispatchers:
      hosts:
        head[1:2]:
    batchyard_rollup:
      hosts:
        head1:
    batchyard_login:
      hosts:
        login:
    batchyard_profiles: # where users read merged profiles; the merger holds an admin certificate
      hosts:
        login:
    batchyard_nodes:
      hosts:
        cpu[01:16]:
        gpu[1:2]:
