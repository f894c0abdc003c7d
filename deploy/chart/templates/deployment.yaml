{{- $v := .Values }}
{{- $name := quote .Release.Name }}
{{- $isDeployment := eq $v.kind "Deployment" -}}
apiVersion: apps/v1
kind: {{ $v.kind }}
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
spec:
  {{- if $isDeployment }}
  {{- if not $v.autoscaling.enabled }}
  replicas: {{ $v.replicas }}
  {{- end }}
  {{- /* A pod that has a node's ports must go before the next can come there. */}}
  strategy: {rollingUpdate: {maxUnavailable: {{ if or $v.hostNetwork $v.hostPorts }}1{{ else }}0{{ end }}}}
  {{- end }}
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {{ merge (dict "app" .Release.Name) $v.podLabels | toJson }}
      {{- /* lbctl follows its config, but for these keys, which take a restart. */}}
      {{- $fixed := pick $v.config "admin" "fleet" "haproxy" "access_log" }}
      {{- with merge (ternary (dict) (dict "lbctl/restart" (toJson $fixed | sha256sum)) (empty $fixed)) $v.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 45 # the pause below, and 30s for work in flight
      securityContext: {runAsNonRoot: true, runAsUser: 8404, fsGroup: 8404, seccompProfile: {type: RuntimeDefault}}
      {{- if $v.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if and $isDeployment (not $v.topologySpreadConstraints) }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: {{ $name }}}}
        {{- end }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $v $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: lbctl
          image: {{ quote $v.image }}
          args: [run, --log-format, json]
          {{- with $v.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          {{- with $v.extraEnvFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $v.ports.http }}{{ if $v.hostPorts }}, hostPort: 80{{ end }}}
            - {name: https, containerPort: {{ $v.ports.https }}{{ if $v.hostPorts }}, hostPort: 443{{ end }}}
            - {name: metrics, containerPort: {{ $v.ports.metrics }}}
            - {name: admin, containerPort: {{ $v.ports.admin }}}
            {{- range $port, $_ := $v.tcpServices }}
            - {containerPort: {{ include "lbctl.podPort" (list $port $.Values) }}{{ if $v.hostPorts }}, hostPort: {{ $port }}{{ end }}}
            {{- end }}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}}
          # A new pod has no routes until its source has synced.
          readinessProbe: {httpGet: {path: "/readyz?sources", port: metrics}, periodSeconds: 2}
          # Keep serving until the nodes have stopped sending to this pod.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources: {{ toJson $v.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/lbctl, readOnly: true}
            - {name: state, mountPath: /var/lib/lbctl}
            {{- if $v.admin.tokenSecret }}
            - {name: token, mountPath: /etc/lbctl-admin, readOnly: true}
            {{- end }}
            {{- range $v.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: state, emptyDir: {}}
        {{- with $v.admin.tokenSecret }}
        - {name: token, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $v.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if and $v.hostNetwork $v.hostPorts }}
{{- fail "set hostNetwork or hostPorts, and not both" }}
{{- end }}
{{- if $isDeployment }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: {{ $name }}}}
{{- end }}
