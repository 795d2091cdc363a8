# A server that is well raises no alert, and one that is ill in every way raises them all.
rule_files:
  - alerts.yml

tests:
  - name: well
    interval: 1m
    input_series:
      - {series: 'up{job="znear"}', values: 1x30}
      - {series: 'znear_ready', values: 1x30}
      - {series: 'znear_log_broken', values: 0x30}
      - {series: 'znear_log_full', values: 0x30}
      - {series: 'znear_log_failures_total', values: 3x30}
      - {series: 'znear_snapshot_failures_total', values: 3x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="0.131072"}', values: 0+100x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="0.524288"}', values: 0+100x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'znear_memory_bytes', values: 80x30}
      - {series: 'znear_memory_limit_bytes', values: 100x30}
      - {series: 'znear_connections', values: 80x30}
      - {series: 'znear_connections_limit', values: 100x30}
      - {series: 'znear_requests_total{operation="write"}', values: 0+100x30}
      - {series: 'znear_errors_total{operation="write",code="invalid"}', values: 0+50x30}
      - {series: 'znear_errors_total{operation="write",code="no_memory"}', values: 0x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="0.065536"}', values: 0+100x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="0.131072"}', values: 0+100x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []

  - name: ill
    interval: 1m
    input_series:
      - {series: 'up{job="znear"}', values: 0x30}
      - {series: 'znear_ready', values: 0x30}
      - {series: 'znear_log_broken', values: 1x30}
      - {series: 'znear_log_full', values: 1x30}
      - {series: 'znear_log_failures_total', values: 0+1x30}
      - {series: 'znear_snapshot_failures_total', values: 0+1x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="0.131072"}', values: 0+50x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="0.524288"}', values: 0+100x30}
      - {series: 'znear_log_sync_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'znear_memory_bytes', values: 95x30}
      - {series: 'znear_memory_limit_bytes', values: 100x30}
      - {series: 'znear_connections', values: 95x30}
      - {series: 'znear_connections_limit', values: 100x30}
      - {series: 'znear_requests_total{operation="write"}', values: 0+100x30}
      - {series: 'znear_errors_total{operation="write",code="invalid"}', values: 0x30}
      - {series: 'znear_errors_total{operation="write",code="no_memory"}', values: 0+2x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="0.065536"}', values: 0+50x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="0.131072"}', values: 0+100x30}
      - {series: 'znear_request_duration_seconds_bucket{operation="nearest",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 11}]
