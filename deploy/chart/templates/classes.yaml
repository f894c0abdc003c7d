{{- if .Values.createClass -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote .Values.className }}
  {{- if .Values.defaultClass }}
  annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
  {{- end }}
spec: {controller: {{ quote .Values.controller }}}
{{- if .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass" }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: {{ quote .Values.className }}}
spec: {controllerName: {{ quote .Values.controller }}}
{{- end }}
{{- end }}
