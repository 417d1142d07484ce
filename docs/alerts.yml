# Example alerts for gitsnap. They expect a scrape job named gitsnap; see metrics.md.
groups:
  - name: gitsnap
    rules:
      - alert: GitsnapDown
        expr: up{job="gitsnap"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: gitsnap on {{ $labels.instance }} does not answer
          description: Check that the master runs, then run gitsnap status there.

      - alert: GitsnapConfigError
        expr: gitsnap_config_errors > 0
        labels: {severity: critical}
        annotations:
          summary: The config of {{ $labels.instance }} keeps files or pillar from being served
          description: gitsnap doctor names the option and its fix.

      - alert: GitsnapNothingToServe
        expr: gitsnap_remote_unavailable == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.remote }} has nothing to serve on {{ $labels.instance }}, so state runs fail"
          description: gitsnap status has the cause.

      - alert: GitsnapCommitRefused
        expr: gitsnap_remote_refused_refs > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses a commit that was pushed to {{ $labels.remote }}"
          description: gitsnap status names the ref, and has the output of validate or the fault of the signature.

      - alert: GitsnapRemoteFailing
        expr: gitsnap_remote_failing == 1 unless gitsnap_remote_unavailable == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.remote }} is failing on {{ $labels.instance }}, so pushes may not be served"
          description: gitsnap status has the cause.

      # A remote that is not polled has no interval, and so never raises this.
      - alert: GitsnapRemoteStale
        expr: |
          time() - gitsnap_remote_last_success_timestamp_seconds > 3 * gitsnap_remote_poll_interval_seconds + 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.remote }} was last fetched {{ $value | humanizeDuration }} ago on {{ $labels.instance }}"
          description: Run gitsnap update there to see why.

      - alert: GitsnapPinForgotten
        expr: |
          time() - gitsnap_pinned_since_timestamp_seconds > 86400
          and ignoring (by, kind, remote) gitsnap_pin_behind_commits > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.env }} has been pinned for {{ $value | humanizeDuration }} on {{ $labels.instance }}, and newer commits wait"
          description: Run salt-run gitsnap.unpin there when it is to follow its refs again.

      - alert: GitsnapListenerFailing
        expr: gitsnap_listener_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.listener }} listener of {{ $labels.instance }} is failing
          description: gitsnap status names the port, secret or certificate at fault.

      - alert: GitsnapHooksRefused
        expr: |
          sum without (result) (increase(gitsnap_webhook_requests_total{result=~"unauthorized|malformed|too_large"}[1h])) > 0
          unless sum without (result) (increase(gitsnap_webhook_requests_total{result=~"fetched|deferred"}[1h])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has refused hooks, and taken none for an hour"
          description: Check the secret at the forge. On a public port, this may be only strangers.

      - alert: GitsnapSlowRequests
        expr: |
          histogram_quantile(0.99, sum without (op) (rate(gitsnap_request_duration_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One request in a hundred takes {{ $value | humanizeDuration }} on {{ $labels.instance }}
          description: Check the load of the master and the disk of its cachedir.
