---
batchyard_rollup_settings:
  EnvironmentFile: "{{ [batchyard_database_file] + ([batchyard_slurm_file] if batchyard_rollup_slurm_url else []) }}"
  StateDirectory: batchyard/store batchyard/archive
  StateDirectoryMode: "0700"
