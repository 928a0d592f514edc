{{- define "blobsluice.labels" -}}
app.kubernetes.io/name: blobsluice
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
