apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "batchyard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "batchyard.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two releases at once would each replace the other's pods.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "batchyard.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "batchyard.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "batchyard.name" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - {{ print "--image=" .Values.image | quote }}
            - --pull-policy={{ .Values.imagePullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - {{ print "--pull-secret=" . | quote }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.watchNodes }}
            - --watch-nodes
            {{- end }}
            - --own-namespace={{ .Release.Namespace }}
            - {{ print "--cluster-domain=" .Values.clusterDomain | quote }}
            - --metrics=[$(POD_IP)]:6820
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: 6820}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 12
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "batchyard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "batchyard.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "batchyard.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 6820}
