{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "batchyard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "batchyard.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: batchyard}
  namespaceSelector:
    {{- with .Values.watchNamespace }}
    matchNames: {{ list . $.Release.Namespace | uniq | toJson }}
    {{- else }}
    any: true
    {{- end }}
  targetLabels: [batchyard.dev/cluster]
  endpoints:
    - port: metrics
    - port: dispatcher
    - port: containers
    - port: gateway
    - port: rollup
    - port: profiles
{{- end }}
