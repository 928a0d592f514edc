{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "blobsluice.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "blobsluice.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      {{- with .Values.tls.secret }}
      scheme: https
      tlsConfig:
        serverName: {{ $.Release.Name }}-coordinator
        ca: {secret: {name: {{ . }}, key: ca.crt}}
      {{- end }}
{{- end }}
