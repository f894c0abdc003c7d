# Build it from the Dockerfile, and push it where your cluster can pull it.
image: lbctl:latest
imagePullSecrets: []

# The name of the IngressClass and, in a cluster that has Gateway API, of the GatewayClass.
className: lbctl
# Set false to serve a class that exists already, such as nginx.
createClass: true
# Whether Ingresses that name no class are ours.
defaultClass: false
# lbctl serves every class that names this controller, so give each install in a cluster its own.
controller: github.com/lbctl/lbctl
# The namespaces to serve, besides lbctl's own. Empty means all.
namespaces: []
# Whether to write lbctl's address to Ingresses. By default it is written, but not over that of the class's own controller.
ingressStatus: null

# Read Ingresses as ingress-nginx does, with its redirect, HSTS and headers.
nginxDefaults: false
# Keys of ingress-nginx's ConfigMap, as "lbctl migrate" prints them.
nginxConfig: {}
# Ports that lead to a Service, as in ingress-nginx: {"5432": "db/postgres:5432"}.
tcpServices: {}
# The NAMESPACE/NAME of the Secret for the clients that no other certificate fits.
defaultCertificate: ""
# Let an Ingress lead out of the cluster, through a Service of type ExternalName.
externalNames: false
# Route port 443 by server name first, which ssl-passthrough, auth-tls-secret and a TLSRoute there need.
passthrough: false
# A host belongs to the namespace that had it first. Set true to hold the routes of one Gateway to that too, or false to share all hosts.
tieHosts: null
# Follow pods, for the readiness gate lbctl/serving.
readinessGate: true

# More keys for each listener that takes HTTP, such as trusted_proxies, and for the config file, such as access_log.
listener: {}
config: {}

# The pod's ports. lbctl does not run as root, so it cannot bind one below 1024.
ports: {http: 8080, https: 8443, metrics: 9404, admin: 8404}
# Take IPv6 as well as IPv4. Set false if the nodes' kernels have no IPv6 at all.
ipv6: true

service:
  type: LoadBalancer
  annotations: {}
  # Local lets lbctl see the clients' addresses.
  externalTrafficPolicy: Local
  # PreferDualStack asks for an address of each kind.
  ipFamilyPolicy: ""
  loadBalancerClass: ""
  loadBalancerSourceRanges: []
  # Whether the balancer in front sends the PROXY protocol.
  proxyProtocol: false
  # Ports for Gateways' listeners, besides 80 and 443, such as {port: 22, targetPort: 2222}.
  extraPorts: []

# The port metrics has /metrics and the probes, and needs no token. These two need the Prometheus operator.
metrics:
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus picks those.
  labels: {}
  interval: 30s

admin:
  # The API and the dashboard are on the pod's loopback, for "kubectl port-forward".
  # Name a Secret with the key "token" to have them on the pod's address too.
  tokenSecret: ""

# Deployment or DaemonSet.
kind: Deployment
replicas: 2
autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
# hostPorts maps each node's ports 80 and 443 to the pod's. hostNetwork binds the pod's ports on the node itself.
hostPorts: false
hostNetwork: false

# Enough for 10,000 endpoints and 1,000 certificates through a reload: see "Memory, CPU and start-up time" in docs/performance.md.
resources: {requests: {cpu: 200m, memory: 384Mi}}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the pods over zones and nodes, as far as that can be done.
topologySpreadConstraints: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
