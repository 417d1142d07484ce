# For promtool test rules. Master a is healthy, and each other has one fault.
rule_files: [../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gitsnap", instance="a"}', values: 1x60}
      - {series: 'up{job="gitsnap", instance="down"}', values: 0x60}
      - {series: 'gitsnap_config_errors{instance="a"}', values: 0x60}
      - {series: 'gitsnap_config_errors{instance="config"}', values: 1x60}
      - {series: 'gitsnap_remote_failing{instance="a", remote="r"}', values: 0x55 1x4}
      - {series: 'gitsnap_remote_unavailable{instance="a", remote="r"}', values: 0x60}
      - {series: 'gitsnap_remote_failing{instance="empty", remote="r"}', values: 1x60}
      - {series: 'gitsnap_remote_unavailable{instance="empty", remote="r"}', values: 1x60}
      - {series: 'gitsnap_remote_failing{instance="failing", remote="r"}', values: 1x60}
      - {series: 'gitsnap_remote_unavailable{instance="failing", remote="r"}', values: 0x60}
      - {series: 'gitsnap_remote_last_success_timestamp_seconds{instance="a", remote="r"}', values: 0+60x60}
      - {series: 'gitsnap_remote_poll_interval_seconds{instance="a", remote="r"}', values: 60x60}
      - {series: 'gitsnap_remote_last_success_timestamp_seconds{instance="a", remote="not polled"}', values: 0x60}
      - {series: 'gitsnap_remote_last_success_timestamp_seconds{instance="stale", remote="r"}', values: 0x60}
      - {series: 'gitsnap_remote_poll_interval_seconds{instance="stale", remote="r"}', values: 60x60}
      - {series: 'gitsnap_remote_refused_refs{instance="a", remote="r"}', values: 0x60}
      - {series: 'gitsnap_remote_refused_refs{instance="refused", remote="r"}', values: 1x60}
      - {series: 'gitsnap_pinned_since_timestamp_seconds{instance="a", env="new", by="pin"}', values: 0x60}
      - {series: 'gitsnap_pin_behind_commits{instance="a", env="new", kind="pillar", remote="r"}', values: 3x60}
      - {series: 'gitsnap_pinned_since_timestamp_seconds{instance="a", env="level", by="pin"}', values: -86400x60}
      - {series: 'gitsnap_pin_behind_commits{instance="a", env="level", kind="pillar", remote="r"}', values: 0x60}
      - {series: 'gitsnap_pinned_since_timestamp_seconds{instance="pin", env="base", by="pin"}', values: -86400x60}
      - {series: 'gitsnap_pin_behind_commits{instance="pin", env="base", kind="pillar", remote="r"}', values: 3x60}
      - {series: 'gitsnap_listener_failing{instance="a", listener="webhook"}', values: 0x60}
      - {series: 'gitsnap_listener_failing{instance="port", listener="webhook"}', values: 1x60}
      - {series: 'gitsnap_webhook_requests_total{instance="a", result="unauthorized"}', values: 0+1x60}
      - {series: 'gitsnap_webhook_requests_total{instance="a", result="fetched"}', values: 0+1x60}
      - {series: 'gitsnap_webhook_requests_total{instance="secret", result="unauthorized"}', values: 0+1x60}
      - {series: 'gitsnap_webhook_requests_total{instance="secret", result="fetched"}', values: 7x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="a", op="find", le="1"}', values: 0+9x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="a", op="find", le="5"}', values: 0+9x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="a", op="find", le="+Inf"}', values: 0+9x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="slow", op="find", le="1"}', values: 0+8x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="slow", op="find", le="5"}', values: 0+9x60}
      - {series: 'gitsnap_request_duration_seconds_bucket{instance="slow", op="find", le="+Inf"}', values: 0+9x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="GitsnapDown", instance="down"}', value: 1}
          - {labels: '{alertname="GitsnapConfigError", instance="config"}', value: 1}
          - {labels: '{alertname="GitsnapNothingToServe", instance="empty"}', value: 1}
          - {labels: '{alertname="GitsnapCommitRefused", instance="refused"}', value: 1}
          - {labels: '{alertname="GitsnapPinForgotten", instance="pin"}', value: 1}
          - {labels: '{alertname="GitsnapRemoteFailing", instance="failing"}', value: 1}
          - {labels: '{alertname="GitsnapRemoteStale", instance="stale"}', value: 1}
          - {labels: '{alertname="GitsnapListenerFailing", instance="port"}', value: 1}
          - {labels: '{alertname="GitsnapHooksRefused", instance="secret"}', value: 1}
          - {labels: '{alertname="GitsnapSlowRequests", instance="slow"}', value: 1}
