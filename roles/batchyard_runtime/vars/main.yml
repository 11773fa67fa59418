---
batchyard_runtime_el_before_10: "{{ ansible_facts.os_family == 'RedHat' and ansible_facts.distribution_major_version | int < 10 }}"
batchyard_runtime_release: >-
  {{ batchyard_root }}/releases/{{ batchyard_runtime_wheel | batchyard.cluster.release_name(
       batchyard_runtime_version, batchyard_runtime_python, batchyard_runtime_plugins) }}
batchyard_runtime_helper: "{{ batchyard_runtime_release | quote }}/bin/python -I -m batchyard.cli.site"
# False in check mode on a host that has yet to get it, where nothing of it can be asked.
batchyard_runtime_usable: "{{ batchyard_runtime_marker.stat.exists or not ansible_check_mode }}"
