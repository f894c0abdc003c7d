# Written from deploy/chart by "make manifests". It fits Kubernetes 1.30 and later.
# Build the image from the Dockerfile, push it where your cluster can pull it, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: lbctl
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: "lbctl", namespace: "lbctl"}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: "lbctl"}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: "lbctl", namespace: "lbctl"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "lbctl", namespace: "lbctl"}
data:
  lbctl.yaml: |
    state_dir: /var/lib/lbctl
    readd: runtime   # pods turn unready and ready all day
    admin: {listen: "127.0.0.1:8404"}
    metrics: {listen: ":9404"}
    listeners:
      - bind: '[::]:8080'
        name: web
        server_header: lbctl
      - bind: '[::]:8443'
        name: secure
        protocol: https
        server_header: lbctl
    sources:
      - name: cluster
        type: kubernetes
        ingress_class: "lbctl"
        controller: "github.com/lbctl/lbctl"
        publish_service: "lbctl/lbctl"
        nginx_defaults: false
        readiness_gate: true
---
# What lbctl needs in each namespace that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "lbctl"}
rules:
  - {apiGroups: [""], resources: [services, secrets, configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status,
       backendtlspolicies/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
# The kinds that have no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "lbctl-classes"}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "lbctl"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lbctl"}
subjects: [{kind: ServiceAccount, name: "lbctl", namespace: "lbctl"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "lbctl-classes"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lbctl-classes"}
subjects: [{kind: ServiceAccount, name: "lbctl", namespace: "lbctl"}]
---
# Each replica keeps a Lease, by which they elect the one that writes status.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "lbctl-leases", namespace: "lbctl"}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "lbctl-leases", namespace: "lbctl"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "lbctl-leases"}
subjects: [{kind: ServiceAccount, name: "lbctl", namespace: "lbctl"}]
---
apiVersion: v1
kind: Service
metadata:
  name: "lbctl"
  namespace: "lbctl"
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app: "lbctl"}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "lbctl", namespace: "lbctl"}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: "lbctl"}}
  template:
    metadata:
      labels: {"app":"lbctl"}
    spec:
      serviceAccountName: "lbctl"
      terminationGracePeriodSeconds: 45 # the pause below, and 30s for work in flight
      securityContext: {runAsNonRoot: true, runAsUser: 8404, fsGroup: 8404, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: "lbctl"}}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: "lbctl"}}
      containers:
        - name: lbctl
          image: "lbctl:latest"
          args: [run, --log-format, json]
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 9404}
            - {name: admin, containerPort: 8404}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}}
          # A new pod has no routes until its source has synced.
          readinessProbe: {httpGet: {path: "/readyz?sources", port: metrics}, periodSeconds: 2}
          # Keep serving until the nodes have stopped sending to this pod.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources: {"requests":{"cpu":"200m","memory":"384Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/lbctl, readOnly: true}
            - {name: state, mountPath: /var/lib/lbctl}
      volumes:
        - {name: config, configMap: {name: "lbctl"}}
        - {name: state, emptyDir: {}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "lbctl"
spec: {controller: "github.com/lbctl/lbctl"}
