---
batchyard_containers_arguments:
  - --node={{ inventory_hostname }}
  - --spool={{ batchyard_folder }}/spool
  - --commands={{ batchyard_folder }}/bin
  - --guests=userdb
  - --tls={{ batchyard_folder }}/tls/containers
  - --dispatcher={{ batchyard_dispatcher_addresses }}
  - --listen={{ batchyard_listen }}:{{ batchyard_node_port }}
  - --advertise={{ batchyard_address | default(ansible_host) }}
  - --metrics={{ batchyard_metrics_listen }}:{{ batchyard_containers_metrics_port }}
  - "{{ '--cpus=' ~ batchyard_containers_cpus | join(',') if batchyard_containers_cpus else '' }}"

# Each start moves to a delegated scope of its own, which lasts as long as the jobs that it starts. Under
# cgroup v2, systemd before 254 could not restart a service whose own cgroup still held jobs.
# A shutdown kills jobs and shepherds at once, so the jobs are requeued and not recorded as failed.
batchyard_containers_scope: >-
  /usr/bin/systemd-run --quiet --scope --collect --unit=batchyard-containers-${INVOCATION_ID} --slice=batchyard.slice
  --description=Jobs --property=Delegate=yes --property=TasksMax=infinity --property=KillSignal=SIGKILL

# Jobs inherit whatever confines this process, so nothing does.
batchyard_containers_settings:
  KillMode: process
  KeyringMode: inherit
  IgnoreSIGPIPE: "no"
  LimitMEMLOCK: infinity

batchyard_containers_guard:
  python: "{{ batchyard_root }}/current/bin/python"
  spool: "{{ batchyard_folder }}/spool"
  groups: "{{ batchyard_containers_ssh_groups }}"
  user: "{{ ansible_user | default('') }}"
  check: "{{ ansible_check_mode }}"
