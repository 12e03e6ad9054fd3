# docs/integrations/kubernetes.md explains these values.

# The image from `make image`, where you have pushed it.
image:
  repository: ""
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The boundary of every box: container, gvisor or microvm.
boundary: container

microvm:
  # The resource by which a device plugin hands out /dev/kvm, such as devices.kubevirt.io/kvm.
  kvmResource: ""
  # Runs the guests in software, for trying things out. This is not a hardware boundary.
  emulate: false
  memoryMB: 2048
  cores: 2

# Policies by name, each as in a policy file. A template's `policy` names these, or presets.
policies: {}

# Tenants by name, each with the keys of `motte serve`, whose limits hold for each server.
# `keySecret: {name, key}` takes the API key from a Secret of yours. Without it the chart makes one.
# With no tenants there is one, `default`, whose template `base` is granted nothing.
tenants: {}

# Lets several tenants share servers behind a weaker boundary than a microvm on KVM.
tenantsTrustEachOther: false

# Where the servers keep templates, snapshots, finished records and the boxes that they hand over.
shared:
  # A PersistentVolumeClaim of yours, with the access mode ReadWriteMany.
  claim: ""
  # Or REMOTE:BUCKET/PATH, and a Secret whose key rclone.conf defines that remote.
  rclone: ""
  rcloneSecret: ""
  # The claim or the REMOTE:BUCKET/PATH that an upgrade may stop using, with all that is in it.
  abandon: ""

server:
  replicas: 2
  # A server admits boxes until their limits add up to its memory.
  resources:
    requests: {cpu: 1}
    limits: {memory: 8Gi}
  # The cores of a box whose policies set no `limits.cpu`. They bound how fast it can take memory.
  boxCores: 2
  # Overrides keys of the server's `capacity`, such as box_memory_mb.
  capacity: {}
  state:
    size: 50Gi
    storageClass: "" # the cluster's default
    # With false the state is in an emptyDir, and goes with its pod. That needs `shared`.
    persistent: true
  # How long a server that must stop lets its boxes run, and how long it then has to save them.
  # It exits as soon as it is done.
  drainSeconds: 300
  saveSeconds: 1800
  runtimeClassName: ""
  # Only for a runtime class that puts each pod in a virtual machine and has no user namespaces.
  privilegedInsideVM: false
  # For the sources of secrets, and for the folders that templates name.
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

router:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 1Gi}
  # How long a router that must stop lets its requests finish.
  stopSeconds: 25
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# Needs an adapter that offers the servers' metric motte_load through the custom metrics API.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetLoadPercent: 70

# The name under which clients outside the cluster reach it. Point *.DOMAIN at the Ingress or Service.
domain: ""
# A Secret of type kubernetes.io/tls for *.DOMAIN. The Ingress uses it if there is one, or else the routers.
tlsSecret: ""
# Lets anyone who knows a sandbox's id reach its ports without a token.
publicPorts: false

clusterDomain: cluster.local
# The longest time for which the cluster's DNS caches an answer. A new server gets no box before then.
dnsCacheSeconds: 30

service:
  type: ClusterIP
  port: 7380
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  # The controller has its own certificate for *.DOMAIN, so there is no tlsSecret.
  controllerHasCertificate: false

networkPolicy:
  enabled: true
  # Peers that may reach the routers. With none, all may. They still need a key.
  clients: []
  # Peers that may read the metrics of servers and routers.
  monitors: []
  # Peers that serve DNS. With none, port 53 is open to every address.
  dns: []
  # Lets servers reach public addresses. A box reaches only those that its policy allows.
  internet: true
  # More egress rules for the servers, such as for a private host or S3 endpoint.
  egress: []

profiles:
  # Runs a DaemonSet that puts the seccomp and AppArmor profiles on the servers' nodes.
  install: true
  # The DaemonSet's namespace, which must allow hostPath volumes. By default it is the release's.
  namespace: ""
  # Set this to false if the nodes have no AppArmor.
  appArmor: true
  kubeletFolder: /var/lib/kubelet
