# Prometheus alert rules for lbctl's /metrics.
groups:
  - name: lbctl
    rules:
      - alert: LbctlServiceUnserved
        expr: sum without (state) (lbctl_endpoints{state!="stopped"}) > 0 and sum without (state) (lbctl_endpoints{state="serving"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.service }} has running endpoints, and none is serving. Run: lbctl why {{ $labels.service }}"}
      - record: lbctl:service_duration_seconds:p50
        expr: histogram_quantile(0.5, sum without (instance) (rate(lbctl_service_duration_seconds_bucket[5m])))
      - record: lbctl:service_duration_seconds:p95
        expr: histogram_quantile(0.95, sum without (instance) (rate(lbctl_service_duration_seconds_bucket[5m])))
      - record: lbctl:service_duration_seconds:p99
        expr: histogram_quantile(0.99, sum without (instance) (rate(lbctl_service_duration_seconds_bucket[5m])))
      - alert: LbctlServiceSlow
        expr: lbctl:service_duration_seconds:p95 > 1 and lbctl:service_duration_seconds:p95 > 3 * (lbctl:service_duration_seconds:p95 offset 1h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is three times as slow as an hour ago. Run: lbctl status {{ $labels.service }}"
          description: >-
            p50 {{ printf "lbctl:service_duration_seconds:p50{service=%q}" $labels.service | query | first | value | humanizeDuration }},
            p95 {{ $value | humanizeDuration }},
            p99 {{ printf "lbctl:service_duration_seconds:p99{service=%q}" $labels.service | query | first | value | humanizeDuration }}
      - alert: LbctlServiceFailing
        expr: rate(lbctl_service_errors_total[5m]) / rate(lbctl_service_requests_total[5m]) > 0.05 and increase(lbctl_service_errors_total[5m]) > 10
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.service }} fails {{ $value | humanizePercentage }} of its requests. Run: lbctl why {{ $labels.service }}"}
      - alert: LbctlNotReady
        expr: lbctl_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "HAProxy is not confirmed to be serving. Run: lbctl status"}
      - alert: LbctlProblem
        expr: lbctl_problems{kind!~"service-unserved|haproxy-unreachable|source-failing"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "There is a problem of the kind {{ $labels.kind }}. Run: lbctl status"}
      - alert: LbctlSourceFailing
        expr: lbctl_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The source {{ $labels.source }} is failing, and its last state is serving."}
      - alert: LbctlDrift
        expr: increase(lbctl_drift_repairs_total[15m]) > 5
        labels: {severity: warning}
        annotations: {summary: "Something keeps changing HAProxy behind lbctl. Run: lbctl events"}
      - alert: LbctlDrainsTimeOut
        expr: increase(lbctl_drains_total{outcome="timed-out"}[1h]) > 3
        labels: {severity: warning}
        annotations: {summary: "Drains keep ending with work still open. Raise drain_timeout, or shorten the requests."}
      - alert: LbctlReloadPending
        expr: lbctl_reload_pending == 1 and lbctl_old_workers > 0 unless sum without (reason) (increase(lbctl_reloads_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A reload has long been waiting. Old workers may be at max_old_workers."}
      - alert: LbctlCertificateExpires
        expr: lbctl_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate {{ $labels.name }} expires within 14 days."}
