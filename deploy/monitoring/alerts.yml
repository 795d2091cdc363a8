# Alert rules for Prometheus. `promtool test rules alerts.test.yml` tries them.
groups:
  - name: znear
    rules:
      - alert: ZnearDown
        expr: up{job="znear"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: It has stopped, or it refuses the scrape's token.

      - alert: ZnearNotReady
        expr: znear_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready"
          description: Its /readyz says why.

      - alert: ZnearLogBroken
        expr: znear_log_broken == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes until it is restarted"
          description: A sync failed. Mend the disk, and restart it.

      - alert: ZnearLogFull
        expr: znear_log_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes only deletes and drops"
          description: JetStream's store is full. Delete data, or give NATS more room.

      - alert: ZnearLogFailing
        expr: increase(znear_log_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot log writes"
          description: The disk may be full. Writes resume once it has room.

      - alert: ZnearSnapshotsFailing
        expr: increase(znear_snapshot_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} failed to write a snapshot"
          description: Nothing is lost, but the log grows and the next start takes longer.

      - alert: ZnearSyncsSlow
        expr: histogram_quantile(0.99, rate(znear_log_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits for its disk"
          description: One sync in a hundred takes over 250 ms, and every write waits for one.

      - alert: ZnearMemoryNearlyFull
        expr: znear_memory_bytes / znear_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 90% of --max-memory"
          description: At the limit it refuses puts and updates. Delete points, or raise it.

      - alert: ZnearConnectionsNearlyFull
        expr: znear_connections / znear_connections_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 90% of --max-connections"
          description: At the limit it turns clients away.

      - alert: ZnearRequestsFailing
        expr: >-
          sum without (operation, code) (rate(znear_errors_total{code=~"unavailable|outcome_unknown|no_memory|timeout"}[5m]))
          / sum without (operation) (rate(znear_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of its requests"
          description: Errors that are the client's own fault are not counted.

      - alert: ZnearQueriesSlow
        expr: histogram_quantile(0.99, rate(znear_request_duration_seconds_bucket{operation="nearest"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers slowly"
          description: One search in a hundred takes over 100 ms. Raise this threshold if clients send large batches.
