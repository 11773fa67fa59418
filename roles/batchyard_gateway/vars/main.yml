---
batchyard_gateway_settings:
  # Not a RuntimeDirectory: commands wait through a restart only while the socket's file is there.
  StateDirectory: batchyard/run
  ReadWritePaths: "{{ batchyard_folder }}/tls/gateway"
