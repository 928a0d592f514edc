apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-nodes
  labels: {{- include "blobsluice.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A draining loader is not ready, and must still be reached by the loads under way.
  publishNotReadyAddresses: true
  selector: {{- include "blobsluice.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 7600}
{{- range list "coordinator" "scanner" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{- include "blobsluice.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "blobsluice.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ . }}
  ports:
    - {name: http, port: 7600}
{{- end }}
