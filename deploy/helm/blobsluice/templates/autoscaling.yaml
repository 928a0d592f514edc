{{- with .Values.decoder.autoscaling }}{{ if .enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $.Release.Name }}-decoder
  labels: {{- include "blobsluice.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {kind: StatefulSet, name: {{ $.Release.Name }}-decoder}
  minReplicaCount: {{ $.Values.decoder.replicas }}
  maxReplicaCount: {{ .maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ .prometheusUrl | quote }}
        # Every scanner reports the same backlog.
        query: sum(max by (pipeline, lane) (blobsluice_backlog_events{namespace="{{ $.Release.Namespace }}"}))
        threshold: {{ .eventsPerDecoder | quote }}
{{- end }}{{ end }}
