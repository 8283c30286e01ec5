# A server of several stores gives each series a `model` label. With one store, grouping by it changes nothing.
groups:
  - name: jmllc
    rules:
      - alert: JmllcDown
        expr: up{job="jmllc"} == 0 or absent(up{job="jmllc"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service cannot be scraped.

      - alert: JmllcFailingRequests
        expr: sum by (model) (rate(jmllc_requests_total{status=~"5..", status!="503"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Requests are failing inside the service.

      - alert: JmllcOverloaded
        expr: >-
          sum by (model) (rate(jmllc_requests_total{status="503"}[5m]))
          / sum by (model) (rate(jmllc_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests are turned away.

      - alert: JmllcSlow
        expr: >-
          histogram_quantile(0.99, sum by (model, le) (rate(
            jmllc_request_duration_seconds_bucket{route=~"/predict|.*/infer"}[5m]
          ))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of predictions take more than half a second.

      - alert: JmllcModelStale
        expr: jmllc_model_stale == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The current version cannot be loaded, so an older one is serving, or none.

      - alert: JmllcUnfamiliarRows
        expr: >-
          sum by (model) (increase(jmllc_unfamiliar_rows_total[15m]))
          / sum by (model) (increase(jmllc_rows_total[15m])) > 0.1
          and sum by (model) (increase(jmllc_rows_total[15m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of rows are unlike the training data.

      # 16 is a deviance that chance reaches about once in 16,000 times.
      - alert: JmllcLabelDrift
        expr: >-
          max by (model, label) (
            (jmllc:label_rate:ratio < 0.5 or jmllc:label_rate:ratio > 2) and jmllc:label_rate:deviance > 16
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The label {{ $labels.label }} is predicted under half or over twice as often as expected.

  # A G-test of each label's rate in a window against its rate among the held-out rows. Both are samples, so a rare
  # label needs more rows. The day is for quiet services. A window in which the model changed is not judged.
  - name: jmllc-drift
    rules:
      - record: jmllc:rows
        expr: >-
          sum by (model) (increase(jmllc_rows_total[1h])) > 100
          unless max by (model) (max_over_time(jmllc_model_version[1h]))
          > min by (model) (min_over_time(jmllc_model_version[1h]))
        labels: {window: 1h}
      - record: jmllc:rows
        expr: >-
          sum by (model) (increase(jmllc_rows_total[1d])) > 100
          unless max by (model) (max_over_time(jmllc_model_version[1d]))
          > min by (model) (min_over_time(jmllc_model_version[1d]))
        labels: {window: 1d}
      - record: jmllc:label_predictions
        expr: sum by (model, label) (increase(jmllc_label_predictions_total[1h]))
        labels: {window: 1h}
      - record: jmllc:label_predictions
        expr: sum by (model, label) (increase(jmllc_label_predictions_total[1d]))
        labels: {window: 1d}
      - record: jmllc:label_rate
        expr: jmllc:label_predictions / on (model, window) group_left jmllc:rows

      # Servers of release 0.1.0 export only the training rate. A label that has gone, or that has no rows,
      # reads NaN and fails `>= 0`.
      - record: jmllc:held_out_rows
        expr: max by (model) (jmllc_expected_rate_rows) or 1000 * group by (model) (jmllc_rows_total)
      - record: jmllc:held_out_predictions
        expr: >-
          clamp_min(jmllc:held_out_rows * on (model) group_right () (
            max by (model, label) (jmllc_label_expected_rate >= 0)
            or max by (model, label) (jmllc_label_training_rate >= 0 unless on (model, label) jmllc_label_expected_rate)
          ), 0.5)
      - record: jmllc:held_out_rate
        expr: jmllc:held_out_predictions / on (model) group_left jmllc:held_out_rows

      - record: jmllc:label_rate:ratio
        expr: jmllc:label_rate / on (model, label) group_left jmllc:held_out_rate
      - record: jmllc:label_rate:pooled
        expr: >-
          (jmllc:label_predictions + on (model, label) group_left jmllc:held_out_predictions)
          / on (model, window) group_left () (jmllc:rows + on (model) group_left jmllc:held_out_rows)
      - record: jmllc:label_rate:deviance
        expr: >-
          2 * jmllc:label_predictions * ln(clamp_min(jmllc:label_rate / jmllc:label_rate:pooled, 1e-12))
          - 2 * ln(jmllc:label_rate:pooled / on (model, label) group_left jmllc:held_out_rate)
          * on (model, label) group_left jmllc:held_out_predictions
