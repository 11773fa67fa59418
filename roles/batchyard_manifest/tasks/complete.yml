---
- name: Check the manifest against the inventory
  ansible.builtin.assert:
    that:
      - batchyard_manifest_file | batchyard.cluster.check_manifest(groups.batchyard_nodes | default([]), batchyard_leaving) is truthy
      - groups.batchyard_dispatchers | default([]) | length > 0
      - groups.batchyard_database | default([]) | length < 2
    fail_msg: The group batchyard_dispatchers needs a host, and batchyard_database may have only one.
    quiet: true
  run_once: true

- name: Look for GPUs
  ansible.builtin.find:
    paths: /dev
    patterns: nvidia[0-9]+$
    use_regex: true
    file_type: any
  when: "'batchyard_nodes' in group_names"
  register: batchyard_manifest_gpus

- name: Ask the driver for the GPUs' models
  ansible.builtin.command: timeout 60 nvidia-smi -q -x # a failed GPU can make it hang
  when: batchyard_manifest_gpus.files | default([]) | length > 0
  register: batchyard_manifest_gpu_models
  changed_when: false
  failed_when: false
  check_mode: false

- name: Read the manifest in force, which knows the nodes that are not in this run
  ansible.builtin.slurp:
    src: "{{ batchyard_folder }}/cluster.yaml"
  delegate_to: "{{ batchyard_first_dispatcher }}"
  run_once: true
  register: batchyard_manifest_deployed
  failed_when: batchyard_manifest_deployed is failed and 'not found' not in batchyard_manifest_deployed.msg

- name: Fill in the hardware
  ansible.builtin.set_fact:
    batchyard_manifest_text: >-
      {{ batchyard_manifest_file | batchyard.cluster.complete_manifest(
           batchyard_play_nodes | map('extract', hostvars), batchyard_manifest_reserved_percent,
           batchyard_manifest_deployed.content | default(''), batchyard_manifest_submit_policy) }}
  run_once: true
