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
        expr: sum(rate(jmllc_requests_total{status=~"5..", status!="503"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Requests are failing inside the service.

      - alert: JmllcOverloaded
        expr: sum(rate(jmllc_requests_total{status="503"}[5m])) / sum(rate(jmllc_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests are turned away.

      - alert: JmllcSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(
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
          summary: The current version cannot be loaded, so an older one is serving.

      - alert: JmllcUnfamiliarRows
        expr: >-
          sum(increase(jmllc_unfamiliar_rows_total[15m])) / sum(increase(jmllc_rows_total[15m])) > 0.1
          and sum(increase(jmllc_rows_total[15m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of rows are unlike the training data.

      # A label that the model no longer has reads NaN, for which no comparison holds.
      - alert: JmllcLabelDrift
        expr: >-
          abs(
            sum by (label) (increase(jmllc_label_predictions_total[1h])) / scalar(sum(increase(jmllc_rows_total[1h])))
            - max by (label) (jmllc_label_training_rate)
          ) > 0.2
          and on () sum(increase(jmllc_rows_total[1h])) > 500
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The predicted rate of {{ $labels.label }} is over 20 points from its training rate.
