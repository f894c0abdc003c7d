{{/* The pod's port for a port of tcpServices. One below 1024 cannot be bound, and is moved up. */}}
{{- define "lbctl.podPort" }}{{ if lt (atoi .) 1024 }}{{ add 10000 (atoi .) }}{{ else }}{{ . }}{{ end }}{{ end }}
