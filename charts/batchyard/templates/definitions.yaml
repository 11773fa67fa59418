{{- /* Not in crds/, which Helm never upgrades. */}}
{{- if .Values.installDefinitions }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
