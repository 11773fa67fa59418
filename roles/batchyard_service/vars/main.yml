---
# The unit's text, if the runtime role found it enabled and running as written.
batchyard_service_running: >-
  {{ (batchyard_runtime_activated.stdout | default('{}') | from_json).settled_units['batchyard-' ~ batchyard_service_name] | default('') }}
batchyard_service_common:
  Type: notify
  User: "{{ batchyard_service_user }}"
  SyslogIdentifier: batchyard-{{ batchyard_service_name }}
  # Whatever the exit code: a node that the manifest lacks now may be in it a moment later.
  Restart: always
  RestartSec: 2
  WatchdogSec: 60
  LimitNOFILE: 1048576

batchyard_service_confinement:
  CapabilityBoundingSet: ""
  LockPersonality: "yes"
  NoNewPrivileges: "yes"
  PrivateDevices: "yes"
  PrivateTmp: "yes"
  ProtectClock: "yes"
  ProtectControlGroups: "yes"
  ProtectHome: "yes"
  ProtectHostname: "yes"
  ProtectKernelLogs: "yes"
  ProtectKernelModules: "yes"
  ProtectKernelTunables: "yes"
  ProtectSystem: strict
  RestrictAddressFamilies: AF_UNIX AF_INET AF_INET6 AF_NETLINK
  RestrictNamespaces: "yes"
  RestrictRealtime: "yes"
  RestrictSUIDSGID: "yes"
  SystemCallArchitectures: native
  SystemCallErrorNumber: EPERM
  SystemCallFilter: "@system-service"
