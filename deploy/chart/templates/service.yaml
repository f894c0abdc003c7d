apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy }}
  {{- end }}
  {{- range $key := list "ipFamilyPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- with get $.Values.service $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector: {app: {{ quote .Release.Name }}}
  ports:
    - {name: http, port: 80, targetPort: {{ .Values.ports.http }}}
    - {name: https, port: 443, targetPort: {{ .Values.ports.https }}}
    {{- range $port, $_ := .Values.tcpServices }}
    - {name: "tcp-{{ $port }}", port: {{ $port }}, targetPort: {{ include "lbctl.podPort" (list $port $.Values) }}}
    {{- end }}
    {{- range .Values.service.extraPorts }}
    - {name: "port-{{ .port }}", port: {{ .port }}, targetPort: {{ default .port .targetPort }}}
    {{- end }}
