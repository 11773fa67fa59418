---
batchyard_profiles_for_slurm:
  - --slurm
  - --dir={{ batchyard_profiles_slurm_dir }}
  - --settle={{ batchyard_profiles_settle_seconds }}
batchyard_profiles_for_site:
  - --dir={{ (batchyard_manifest_text | from_yaml).spec.profiles.dir | default(batchyard_folder ~ '/profiles', true) }}
  - --tls={{ batchyard_folder }}/tls/profiles
  - --dispatcher={{ batchyard_dispatcher_addresses }}

# Its children become each job's user. From any uid but 0 they would keep these capabilities as they did so.
batchyard_profiles_settings:
  CapabilityBoundingSet: CAP_SETUID CAP_SETGID CAP_CHOWN CAP_KILL CAP_DAC_READ_SEARCH
  # The folder of profiles may be anywhere else, and may not exist yet.
  ProtectSystem: full
  ProtectHome: "no"
  PrivateTmp: "no"
  InaccessiblePaths: "-{{ batchyard_folder }}/tls/authority -{{ batchyard_folder }}/tls/containers -{{ batchyard_folder }}/store"
