---
- name: Certify the merger of a site, unless the play has
  ansible.builtin.include_role:
    name: batchyard.cluster.batchyard_certificates
    public: true
  when: batchyard_profiles_slurm_dir == '' and batchyard_certificates_holders is not defined

- name: Run the profile merger
  ansible.builtin.import_role:
    name: batchyard.cluster.batchyard_service
    rolespec_validate: false
  vars:
    batchyard_service_name: profiles
    batchyard_service_description: Batchyard profile merger
    batchyard_service_user: root
    batchyard_service_inputs: ["{{ batchyard_certificates_fingerprints.profiles | default('') }}"]
    batchyard_service_arguments: >-
      {{ (batchyard_profiles_for_slurm if batchyard_profiles_slurm_dir else batchyard_profiles_for_site)
         + ['--metrics=' ~ batchyard_metrics_listen ~ ':' ~ batchyard_profiles_metrics_port] }}
    batchyard_service_settings: "{{ batchyard_profiles_settings | combine(batchyard_profiles_unit) }}"
