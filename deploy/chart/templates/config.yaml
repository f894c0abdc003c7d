{{- $v := .Values }}
{{- $any := ternary "[::]:" "" $v.ipv6 }}
{{- $public := ternary (dict "accept_proxy" true) (dict) $v.service.proxyProtocol }}
{{- $http := mergeOverwrite (dict "server_header" "lbctl") $v.listener }}
{{- $listeners := list (merge (dict "name" "web" "bind" (print $any (int $v.ports.http))) $public $http) }}
{{- $services := default list $v.config.services }}
{{- if $v.passthrough }}
{{- $listeners = append $listeners (merge (dict "name" "tls" "bind" (print $any (int $v.ports.https)) "protocol" "sni") $public) }}
{{- $listeners = append $listeners (merge (dict "name" "secure" "bind" "127.0.0.1:8442" "protocol" "https" "accept_proxy" true) $http) }}
{{- $door := dict "name" "secure" "send_proxy" 2 "health" (dict "type" "none") "routes" (list (dict "listener" "tls")) }}
{{- $services = append $services (set $door "endpoints" (list (dict "id" "listener" "address" "127.0.0.1:8442"))) }}
{{- else }}
{{- $listeners = append $listeners (merge (dict "name" "secure" "bind" (print $any (int $v.ports.https)) "protocol" "https") $public $http) }}
{{- end }}
{{- $streams := dict }}
{{- range $port, $target := $v.tcpServices }}
{{- $parts := concat (splitList ":" $target) (list "" "") }}
{{- $listener := dict "name" (print "tcp-" $port) "bind" (print $any (include "lbctl.podPort" (list $port $.Values))) "protocol" "tcp" }}
{{- $listeners = append $listeners (merge $listener (ternary (dict "accept_proxy" true) (dict) (eq (index $parts 2) "PROXY"))) }}
{{- $_ := set $streams $listener.name (join ":" (compact (list (index $parts 0) (index $parts 1) (index $parts 3)))) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
data:
  lbctl.yaml: |
    state_dir: /var/lib/lbctl
    {{- if not $v.config.readd }}
    readd: runtime   # pods turn unready and ready all day
    {{- end }}
    {{- if $v.config.admin }}
    {{- else if $v.admin.tokenSecret }}
    admin: {listen: ":{{ $v.ports.admin }}", token_file: /etc/lbctl-admin/token}
    {{- else }}
    admin: {listen: "127.0.0.1:{{ $v.ports.admin }}"}
    {{- end }}
    metrics: {listen: ":{{ $v.ports.metrics }}"}
    listeners: {{- toYaml (concat $listeners (default list $v.config.listeners)) | nindent 6 }}
    {{- with $services }}
    services: {{- toYaml . | nindent 6 }}
    {{- end }}
    sources:
      - name: cluster
        type: kubernetes
        ingress_class: {{ quote $v.className }}
        controller: {{ quote $v.controller }}
        publish_service: "{{ .Release.Namespace }}/{{ .Release.Name }}"
        nginx_defaults: {{ $v.nginxDefaults }}
        {{- range $key, $value := dict "tie_hosts" $v.tieHosts "ingress_status" $v.ingressStatus }}
        {{- if kindIs "bool" $value }}
        {{ $key }}: {{ $value }}
        {{- end }}
        {{- end }}
        {{- $optional := dict "default_certificate" $v.defaultCertificate "external_names" $v.externalNames }}
        {{- range $key, $value := merge $optional (dict "nginx_config" $v.nginxConfig "tcp_services" $streams) }}
        {{- with $value }}
        {{ $key }}: {{ toJson . }}
        {{- end }}
        {{- end }}
        readiness_gate: {{ $v.readinessGate }}
        {{- with $v.namespaces }}
        namespaces: {{ append . $.Release.Namespace | uniq | toJson }}
        {{- end }}
    {{- with $v.config.sources }}
    {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- with omit $v.config "listeners" "services" "sources" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
