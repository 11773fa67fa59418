---
batchyard_postgres_clients:
  - samenet
batchyard_postgres_packages: "{{ ['postgresql-server'] if ansible_facts.os_family == 'RedHat' else ['postgresql'] }}"
