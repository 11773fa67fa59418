# values.schema.json says what each means.
image: localhost/batchyard:0.2.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []
watchNamespace: ""
watchNodes: true
clusterDomain: cluster.local
installDefinitions: true
serviceMonitor:
  enabled: false
  labels: {}
resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
