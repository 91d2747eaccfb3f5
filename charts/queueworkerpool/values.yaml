# The operator's image. None is published: build it with `make images` and push it to your registry.
image:
  repository: localhost/qwp-operator
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# One replica leads; the others take over when it stops.
replicaCount: 2

# The namespaces whose pools the operator runs. They must exist. Empty means all, with a ClusterRole.
watchNamespaces: []

logLevel: info
logFormat: json

crds:
  # Turn off where someone else installs the CRD, or for a second release in one cluster.
  install: true

rbac:
  create: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty means that the replicas prefer different nodes.
affinity: {}

# These requests suit about 100 pools. For 1,000, request 500m and 384Mi; the limit can stay.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

# These two apply to every pod of the chart, and meet the `restricted` Pod Security Standard.
# On OpenShift, ids of 65532 are left out, so that it can assign its own.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# A Redis for trying things out. It has no password, and its jobs go when its pod does.
redis:
  enabled: false
  image:
    repository: redis
    tag: "8.2-alpine"
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 512Mi}

# The web page for queues, workers and failed jobs.
dashboard:
  enabled: false
  # The worker image, or one built on it.
  image:
    repository: localhost/qwp-worker
    tag: dev
    pullPolicy: IfNotPresent
  # Required: the Secret that holds the password for signing in.
  passwordFrom: {name: "", key: password}
  readOnly: false
  # As in a pool. With neither `url` nor `urlFrom`, the chart's own Redis is used.
  redis:
    url: ""
    urlFrom: {name: "", key: url}
    passwordFrom: {name: "", key: password}
    # A Secret with ca.crt, and with tls.crt and tls.key if tlsClientCertificate is true.
    tlsSecretName: ""
    tlsClientCertificate: false
    keyPrefix: ""
    pushSide: left
  service:
    type: ClusterIP
    port: 8080
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

monitoring:
  # For a Prometheus that reads prometheus.io/* annotations: puts them on the operator's Service.
  scrapeAnnotations: false
  # The next three need the Prometheus Operator. kube-prometheus-stack picks up only those with
  # the label `release: <its release's name>`.
  serviceMonitor: # the operator: queues and pools
    enabled: false
    labels: {}
    interval: 15s
  podMonitor: # every pool's workers: jobs
    enabled: false
    labels: {}
    interval: 15s
  prometheusRule:
    enabled: false
    labels: {}
    # Where you keep docs/runbook.md. Each alert then links to its section.
    runbookUrl: ""
    # Changes by alert name, such as QwpRolloutStuck: {for: 2h} or QwpJobsTrimmed: {enabled: false}.
    alerts: {}
  # ConfigMaps for Grafana's sidecar.
  grafanaDashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
    # Empty means the release's.
    namespace: ""
