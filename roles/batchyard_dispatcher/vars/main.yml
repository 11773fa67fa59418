---
batchyard_dispatcher_settings:
  EnvironmentFile: "{{ batchyard_database_file }}"
  StateDirectory: batchyard/store
  StateDirectoryMode: "0700"
  ReadWritePaths: "{{ batchyard_folder }}/tls/dispatcher"
  OOMScoreAdjust: -500
