{{- define "batchyard.rules" -}}
- {apiGroups: [batchyard.dev], resources: [batchclusters], verbs: [get, list, watch]}
- {apiGroups: [batchyard.dev], resources: [batchjobs], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [batchyard.dev], resources: [batchclusters/status, batchjobs/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
{{- $all := "[get, list, watch, create, patch, delete]" }}
- {apiGroups: [""], resources: [pods, secrets, services, configmaps], verbs: {{ $all }}}
- {apiGroups: [apps], resources: [statefulsets, deployments], verbs: {{ $all }}}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: {{ $all }}}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $all }}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "batchyard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "batchyard.labels" . | nindent 4 }}
{{- $name := include "batchyard.wideName" . }}
{{- $rules := include "batchyard.rules" . }}
{{ include "batchyard.grant" (dict "root" . "name" $name "namespace" .Values.watchNamespace "rules" $rules) }}
{{- if .Values.watchNodes }}
{{- $rules := `- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}` }}
{{ include "batchyard.grant" (dict "root" . "name" (print $name "-nodes") "namespace" "" "rules" $rules) }}
{{- end }}
