image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: blobsluice
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# A Secret of yours with the keys `token`, `nats-url` and `redis-url`, and optionally `read-only-token`.
secret: blobsluice

nats:
  # Copies of each stream.
  replicas: 1
  # A Secret with the key `nats.creds`.
  credentialsSecret: ""
  # A Secret with the key `ca.crt`. Setting it requires TLS.
  authoritySecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the names RELEASE-coordinator and *.RELEASE-nodes.NAMESPACE.svc.
  secret: ""

# Secrets whose keys pipelines use as ${BLOBSLUICE_VAR_KEY}. Only scanners and decoders get the first, and only
# loaders the second.
storageSecret: ""
destinationSecret: ""

# For scanners and decoders, such as the annotation of a workload identity or of an IAM role.
identity:
  enabled: false
  serviceAccountAnnotations: {}
  podLabels: {}

# More variables, volumes and mounts for every node, in Kubernetes' own form. Each role takes these three keys too,
# for its nodes alone. A pipeline can read a mounted secret as ${file:PATH} if BLOBSLUICE_ALLOW_SECRETS names its
# folder. Mount it without `subPath`, or the file is not updated when the Secret is.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Seconds that loads under way get to finish.
drainSeconds: 25

coordinator:
  # More than one needs `sharedStore`.
  replicas: 1
  # Keeps the pipelines in PostgreSQL. The Secret above then also needs the keys `store-url` and `store-key`.
  sharedStore: false
  # The host names by which browsers reach the console, such as that of an Ingress. Any other name gets 403.
  hosts: []
  # The size of the data folder, which a shared store imports once. A new release with a shared store can set "".
  storage: 1Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

scanner:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 512Mi}

decoder:
  replicas: 2
  resources:
    requests: {cpu: "2", memory: 512Mi}
    # A decoder takes on work by its number of cores, so it needs this limit.
    limits: {cpu: "2", memory: 1Gi}
  # Needs KEDA, and a Prometheus that scrapes the scanners, which report JetStream's backlog.
  autoscaling:
    enabled: false
    prometheusUrl: http://prometheus-operated.monitoring:9090
    maxReplicas: 20
    eventsPerDecoder: 8

loader:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}

# Needs the Prometheus operator.
podMonitor:
  enabled: false
