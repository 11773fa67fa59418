{{- define "batchyard.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* For what is outside the release's namespace, where two releases may have the same name. */}}
{{- define "batchyard.wideName" -}}
{{ .Release.Namespace }}-{{ include "batchyard.name" . }}
{{- end }}

{{/* The clusters' network policies let the operator in by the first two. */}}
{{- define "batchyard.selector" -}}
app.kubernetes.io/name: batchyard
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "batchyard.labels" -}}
{{ include "batchyard.selector" . }}
app.kubernetes.io/part-of: batchyard
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* A role and its binding. With no namespace they are cluster-wide. */}}
{{- define "batchyard.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "batchyard.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
{{ .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "batchyard.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
