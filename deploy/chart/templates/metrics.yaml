{{- $m := .Values.metrics }}
{{- $name := printf "%s-metrics" .Release.Name | quote }}
{{- $namespace := quote .Release.Namespace }}
{{- if $m.serviceMonitor }}
---
# The metrics have a Service of their own, so that the public one does not lead to them.
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {app: {{ $name }}}}
spec:
  clusterIP: None
  selector: {app: {{ quote .Release.Name }}}
  ports: [{name: metrics, port: {{ .Values.ports.metrics }}}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ quote .Release.Name }}, namespace: {{ $namespace }}, labels: {{ toJson $m.labels }}}
spec:
  selector: {matchLabels: {app: {{ $name }}}}
  # The alerts go by lbctl's label "service", which Prometheus would otherwise replace with its own.
  endpoints: [{port: metrics, interval: {{ quote $m.interval }}, honorLabels: true}]
{{- end }}
{{- if $m.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ quote .Release.Name }}, namespace: {{ $namespace }}, labels: {{ toJson $m.labels }}}
spec: {{- .Files.Get "alerts.yaml" | trim | nindent 2 }}
{{- end }}
