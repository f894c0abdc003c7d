# For "promtool test rules".
rule_files: [../../../../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lbctl_endpoints{service="lost", state="serving"}', values: 0x5}
      - {series: 'lbctl_endpoints{service="lost", state="drained"}', values: 3x5}
      - {series: 'lbctl_endpoints{service="fine", state="serving"}', values: 1x5}
      - {series: 'lbctl_endpoints{service="fine", state="down"}', values: 2x5}
      - {series: 'lbctl_endpoints{service="off", state="serving"}', values: 0x5}
      - {series: 'lbctl_endpoints{service="off", state="stopped"}', values: 3x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: LbctlServiceUnserved
        exp_alerts:
          - exp_labels: {service: lost, severity: critical}
            exp_annotations: {summary: "lost has running endpoints, and none is serving. Run: lbctl why lost"}
  - interval: 1m
    input_series:
      - {series: 'lbctl_service_duration_seconds_bucket{service="shop", le="0.1"}', values: 0+100x70 7000x30}
      - {series: 'lbctl_service_duration_seconds_bucket{service="shop", le="1"}', values: 0+100x70 7000x30}
      - {series: 'lbctl_service_duration_seconds_bucket{service="shop", le="3"}', values: 0+100x100}
      - {series: 'lbctl_service_duration_seconds_bucket{service="shop", le="+Inf"}', values: 0+100x100}
      - {series: 'lbctl_service_requests_total{service="shop"}', values: 0+100x100}
      - {series: 'lbctl_service_errors_total{service="shop"}', values: 0+1x70 70+20x30}
    alert_rule_test:
      - {eval_time: 69m, alertname: LbctlServiceSlow}
      - {eval_time: 69m, alertname: LbctlServiceFailing}
      - eval_time: 90m
        alertname: LbctlServiceSlow
        exp_alerts:
          - exp_labels: {service: shop, severity: warning}
            exp_annotations:
              summary: "shop is three times as slow as an hour ago. Run: lbctl status shop"
              description: p50 2s, p95 2.9s, p99 2.98s
      - eval_time: 90m
        alertname: LbctlServiceFailing
        exp_alerts:
          - exp_labels: {service: shop, severity: critical}
            exp_annotations: {summary: "shop fails 20% of its requests. Run: lbctl why shop"}
