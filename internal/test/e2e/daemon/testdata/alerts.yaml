# For "promtool test rules".
rule_files: [../../../../../deploy/alerts.yaml]
tests:
  - input_series:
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
