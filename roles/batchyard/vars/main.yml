---
# The commands and the Python API look here for the machine's cluster.
batchyard_folder: /var/lib/batchyard
batchyard_user: batchyard
batchyard_gateway_user: batchyard-gateway
batchyard_database_file: /etc/batchyard-database.env
batchyard_slurm_file: /etc/batchyard-slurm.env
batchyard_password_file: /etc/batchyard-postgres.password
batchyard_database_fingerprint: "{{ batchyard_database_written.stat.mtime | default(0) | string }}"

batchyard_first_dispatcher: "{{ groups.batchyard_dispatchers | first }}"
batchyard_database_host: "{{ groups.batchyard_database | default([]) | first | default('') }}"
batchyard_dispatcher_addresses: "{{ groups.batchyard_dispatchers | batchyard.cluster.addresses(hostvars, batchyard_dispatcher_port) }}"
batchyard_play_nodes: "{{ ansible_play_batch | intersect(groups.batchyard_nodes | default([])) }}"
batchyard_leaving: "{{ query('ansible.builtin.inventory_hostnames', batchyard_remove) if batchyard_remove else [] }}"

# A host has one gateway, with the widest role that the host's groups allow.
batchyard_gateway_role: >-
  {{ 'admin' if 'batchyard_dispatchers' in group_names or 'batchyard_admin' in group_names
     else 'login' if 'batchyard_login' in group_names
     else 'node' if 'batchyard_nodes' in group_names else '' }}

# Followed by the name of a function in runtime/batchyard/cli/site, whose arguments go to its input.
batchyard_helper: "{{ batchyard_root | quote }}/current/bin/python -I -m batchyard.cli.site"
# Followed by a command, which gets the store's URL without its being on any command line.
batchyard_as_dispatcher: >-
  systemd-run --quiet --wait --pipe --collect --uid={{ batchyard_user }} --property=EnvironmentFile={{ batchyard_database_file }}
