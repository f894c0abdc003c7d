{{/* Takes a port of tcpServices and the values, and gives the pod's port. One that lbctl cannot bind, or has already, is moved up. */}}
{{- define "lbctl.podPort" }}
{{- $port := index . 0 }}
{{- $taken := concat (values (index . 1).ports | toStrings) (list "8441" "8442") }}
{{- if or (lt (atoi $port) 1024) (has $port $taken) }}{{ add 10000 (atoi $port) }}{{ else }}{{ $port }}{{ end }}
{{- end }}
