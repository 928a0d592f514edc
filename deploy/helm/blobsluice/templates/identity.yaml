{{- if .Values.identity.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-reader
  labels: {{- include "blobsluice.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.identity.serviceAccountAnnotations }}
{{- end }}
