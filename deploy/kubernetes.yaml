# lbctl as the controller of the IngressClass "lbctl". Build the image from the
# Dockerfile, push it where your cluster can pull it, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: lbctl
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: lbctl, namespace: lbctl}
---
# With "namespaces:" in the config, a RoleBinding to this role in each of them is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lbctl}
rules:
  - {apiGroups: [""], resources: [services, secrets], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lbctl}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lbctl}
subjects: [{kind: ServiceAccount, name: lbctl, namespace: lbctl}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: lbctl}
spec: {controller: github.com/lbctl/lbctl}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: lbctl, namespace: lbctl}
data:
  lbctl.yaml: |
    state_dir: /var/lib/lbctl
    readd: runtime   # pods turn unready and ready all day
    admin: {listen: "0.0.0.0:8404"}   # with no token, only the probes answer from outside the pod
    listeners:
      - {name: web, bind: "8080", strict_forwarding: true}
      - {name: secure, bind: "8443", protocol: https, strict_forwarding: true}
    sources:
      - {name: cluster, type: kubernetes, ingress_class: lbctl, publish_service: lbctl/lbctl}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: lbctl, namespace: lbctl}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: lbctl}}
  template:
    metadata: {labels: {app: lbctl}}
    spec:
      serviceAccountName: lbctl
      terminationGracePeriodSeconds: 45 # the pause below, and 30s for work in flight
      securityContext: {runAsNonRoot: true, runAsUser: 8404, fsGroup: 8404, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: lbctl
          image: lbctl:latest
          args: [run, --log-format, json]
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8404}
          livenessProbe: {httpGet: {path: /healthz, port: admin}}
          # A new pod has no routes until its source has synced.
          readinessProbe: {httpGet: {path: "/readyz?sources", port: admin}, periodSeconds: 2}
          # Keep serving until the nodes have stopped sending to this pod.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/lbctl, readOnly: true}
            - {name: state, mountPath: /var/lib/lbctl}
      volumes:
        - {name: config, configMap: {name: lbctl}}
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: lbctl, namespace: lbctl}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local # so that lbctl sees the clients' addresses
  selector: {app: lbctl}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
