{{- with .Values.autoscaling }}
{{- if and .enabled (ne $.Values.kind "Deployment") }}
{{- fail "autoscaling needs the kind Deployment" }}
{{- else if .enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: {{ quote $.Release.Name }}, namespace: {{ quote $.Release.Namespace }}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ quote $.Release.Name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .targetCPUUtilizationPercentage }}}}
{{- end }}
{{- end }}
