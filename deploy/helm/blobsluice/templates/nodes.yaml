{{- $scheme := ternary "https" "http" (ne .Values.tls.secret "") }}
{{- $mounts := dict "tls" .Values.tls.secret "nats-creds" .Values.nats.credentialsSecret "nats-ca" .Values.nats.authoritySecret }}
{{- with .Values.coordinator }}{{ if and (not .sharedStore) (or (gt (int .replicas) 1) (not .storage)) }}
{{- fail "without coordinator.sharedStore, there is one coordinator and it needs coordinator.storage" }}
{{- end }}{{ end }}
{{- range $role := list "coordinator" "scanner" "decoder" "loader" }}
{{- $own := get $.Values $role }}
{{- $reads := has $role (list "scanner" "decoder") }}
{{- $hasDataFolder := and (eq $role "coordinator") $own.storage }}
{{- $hasIdentity := and $reads $.Values.identity.enabled }}
---
# Stable names let one wildcard certificate cover every node, and keep a restarted scanner's shards in place.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "blobsluice.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $.Release.Name }}-nodes
  podManagementPolicy: Parallel
  {{- if not (dig "autoscaling" "enabled" false $own) }}
  replicas: {{ dig "replicas" 1 $own }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "blobsluice.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "blobsluice.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
        {{- if and $hasIdentity $.Values.identity.podLabels }}
        {{- toYaml $.Values.identity.podLabels | nindent 8 }}
        {{- end }}
    spec:
      {{- if $hasIdentity }}
      serviceAccountName: {{ $.Release.Name }}-reader
      {{- end }}
      automountServiceAccountToken: false
      # Kubernetes would set variables such as BLOBSLUICE_COORDINATOR_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 5 }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $role }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          args: [{{ $role }}]
          ports:
            - {name: http, containerPort: 7600}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: BLOBSLUICE_ADVERTISE
              value: {{ $scheme }}://$(POD_NAME).{{ $.Release.Name }}-nodes.{{ $.Release.Namespace }}.svc:7600
            - {name: BLOBSLUICE_COORDINATOR, value: "{{ $scheme }}://{{ $.Release.Name }}-coordinator:7600"}
            - {name: BLOBSLUICE_DRAIN_TIMEOUT, value: "{{ $.Values.drainSeconds }}s"}
            - {name: BLOBSLUICE_NATS_REPLICAS, value: "{{ $.Values.nats.replicas }}"}
            - name: BLOBSLUICE_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: token}}
            - name: BLOBSLUICE_NATS
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: nats-url}}
            {{- if $hasDataFolder }}
            - {name: BLOBSLUICE_DATA_DIR, value: /var/lib/blobsluice}
            {{- end }}
            {{- if eq $role "coordinator" }}
            {{- if $own.sharedStore }}
            - name: BLOBSLUICE_STORE
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: store-url}}
            - name: BLOBSLUICE_STORE_KEY
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: store-key}}
            {{- end }}
            - name: BLOBSLUICE_READ_ONLY_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: read-only-token, optional: true}}
            {{- with $own.hosts }}
            - {name: BLOBSLUICE_HOST, value: {{ join "," . | quote }}}
            {{- end }}
            {{- else if eq $role "loader" }}
            - name: BLOBSLUICE_REDIS
              valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: redis-url}}
            {{- end }}
            {{- if $hasIdentity }}
            - {name: BLOBSLUICE_ALLOW_IDENTITY, value: "true"}
            {{- end }}
            {{- if $.Values.tls.secret }}
            - {name: BLOBSLUICE_TLS_CERT, value: /etc/blobsluice/tls/tls.crt}
            - {name: BLOBSLUICE_TLS_KEY, value: /etc/blobsluice/tls/tls.key}
            - {name: BLOBSLUICE_TLS_CA, value: /etc/blobsluice/tls/ca.crt}
            {{- end }}
            {{- if $.Values.nats.credentialsSecret }}
            - {name: BLOBSLUICE_NATS_CREDS, value: /etc/blobsluice/nats-creds/nats.creds}
            {{- end }}
            {{- if $.Values.nats.authoritySecret }}
            - {name: BLOBSLUICE_NATS_CA, value: /etc/blobsluice/nats-ca/ca.crt}
            {{- end }}
            {{- range concat ($.Values.extraEnv | default list) ($own.extraEnv | default list) }}
            - {{ toJson . }}
            {{- end }}
          {{- with get (dict "scanner" $.Values.storageSecret "decoder" $.Values.storageSecret "loader" $.Values.destinationSecret) $role }}
          envFrom:
            - {prefix: BLOBSLUICE_VAR_, secretRef: {name: {{ . }}}}
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ upper $scheme }}}
            periodSeconds: 2
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if $hasDataFolder }}
            - {name: data, mountPath: /var/lib/blobsluice}
            {{- end }}
            {{- range $name, $secret := $mounts }}{{ if $secret }}
            - {name: {{ $name }}, mountPath: /etc/blobsluice/{{ $name }}, readOnly: true}
            {{- end }}{{ end }}
            {{- range concat ($.Values.extraVolumeMounts | default list) ($own.extraVolumeMounts | default list) }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- range $name, $secret := $mounts }}{{ if $secret }}
        - {name: {{ $name }}, secret: {secretName: {{ $secret }}}}
        {{- end }}{{ end }}
        {{- range concat ($.Values.extraVolumes | default list) ($own.extraVolumes | default list) }}
        - {{ toJson . }}
        {{- end }}
  {{- if $hasDataFolder }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources: {requests: {storage: {{ $own.storage }}}}
  {{- end }}
{{- end }}
