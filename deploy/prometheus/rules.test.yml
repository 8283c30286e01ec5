rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: one missed scrape is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="jmllc"}', values: 1 0 1 1 0 0 0 0}
    alert_rule_test:
      - {alertname: JmllcDown, eval_time: 1m, exp_alerts: []}
      - alertname: JmllcDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: jmllc}
            exp_annotations:
              summary: The service cannot be scraped.

  - name: a service that was never found is down
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: JmllcDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: jmllc}
            exp_annotations:
              summary: The service cannot be scraped.

  - name: overload is told apart from failure
    interval: 1m
    input_series:
      - {series: 'jmllc_requests_total{status="200"}', values: 0+100x40}
      - {series: 'jmllc_requests_total{status="503"}', values: 0x10 10+10x29}
      - {series: 'jmllc_requests_total{status="500"}', values: 0x30 1+1x9}
    alert_rule_test:
      - {alertname: JmllcOverloaded, eval_time: 10m, exp_alerts: []}
      - alertname: JmllcOverloaded
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of requests are turned away.
      - {alertname: JmllcFailingRequests, eval_time: 25m, exp_alerts: []}
      - alertname: JmllcFailingRequests
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Requests are failing inside the service.

  - name: predictions slow down after 20 minutes
    interval: 1m
    input_series:
      - {series: 'jmllc_request_duration_seconds_bucket{route="/predict", le="0.1"}', values: 0+100x20 2050+50x19}
      - {series: 'jmllc_request_duration_seconds_bucket{route="/predict", le="1"}', values: 0+100x40}
      - {series: 'jmllc_request_duration_seconds_bucket{route="/predict", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: JmllcSlow, eval_time: 20m, exp_alerts: []}
      - alertname: JmllcSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of predictions take more than half a second.

  - name: a bad version is promoted and rolled back
    interval: 1m
    input_series:
      - {series: 'jmllc_model_stale', values: 0 1 1 1 1 0}
    alert_rule_test:
      - alertname: JmllcModelStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The current version cannot be loaded, so an older one is serving, or none.
      - {alertname: JmllcModelStale, eval_time: 5m, exp_alerts: []}

  - name: the units change after 30 minutes
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+100x60}
      - {series: 'jmllc_unfamiliar_rows_total', values: 0+1x30 120+90x29}
    alert_rule_test:
      - {alertname: JmllcUnfamiliarRows, eval_time: 30m, exp_alerts: []}
      - alertname: JmllcUnfamiliarRows
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 10% of rows are unlike the training data.

  - name: rates are judged against each label's own, and against the held-out rows behind it
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+100x120}
      - {series: 'jmllc_expected_rate_rows', values: 2000+0x120}
      - {series: 'jmllc_label_predictions_total{label="stopped"}', values: 0+1x30 30+0x90}
      - {series: 'jmllc_label_expected_rate{label="stopped"}', values: 0.01+0x120}
      - {series: 'jmllc_label_predictions_total{label="tripled"}', values: 0+2x30 60+6x90}
      - {series: 'jmllc_label_expected_rate{label="tripled"}', values: 0.02+0x120}
      - {series: 'jmllc_label_predictions_total{label="steady"}', values: 0+35x120}
      - {series: 'jmllc_label_expected_rate{label="steady"}', values: 0.3+0x120}
      - {series: 'jmllc_label_predictions_total{label="seen_once"}', values: 0+0x120}
      - {series: 'jmllc_label_expected_rate{label="seen_once"}', values: 0.0005+0x120}
      - {series: 'jmllc_label_predictions_total{label="hard_to_spot"}', values: 0+0x120}
      - {series: 'jmllc_label_expected_rate{label="hard_to_spot"}', values: 0+0x120}
      - {series: 'jmllc_label_training_rate{label="hard_to_spot"}', values: 0.1+0x120}
      - {series: 'jmllc_label_predictions_total{label="gone"}', values: 0+90x120}
      - {series: 'jmllc_label_expected_rate{label="gone"}', values: NaN+0x120}
    alert_rule_test:
      - {alertname: JmllcLabelDrift, eval_time: 45m, exp_alerts: []}
      - alertname: JmllcLabelDrift
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, label: stopped}
            exp_annotations:
              summary: The label stopped is predicted under half or over twice as often as expected.
          - exp_labels: {severity: warning, label: tripled}
            exp_annotations:
              summary: The label tripled is predicted under half or over twice as often as expected.

  - name: a quiet service takes longer to be sure
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+1x600}
      - {series: 'jmllc_expected_rate_rows', values: 2000+0x600}
      - {series: 'jmllc_label_predictions_total{label="leak"}', values: 0+0x600}
      - {series: 'jmllc_label_expected_rate{label="leak"}', values: 0.02+0x600}
    alert_rule_test:
      - {alertname: JmllcLabelDrift, eval_time: 5h, exp_alerts: []}
      - alertname: JmllcLabelDrift
        eval_time: 10h
        exp_alerts:
          - exp_labels: {severity: warning, label: leak}
            exp_annotations:
              summary: The label leak is predicted under half or over twice as often as expected.

  - name: a label that a new version adds has not drifted
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+100x240}
      - {series: 'jmllc_model_version', values: 1+0x150 2+0x90}
      - {series: 'jmllc_label_predictions_total{label="new"}', values: _x151 0+20x90}
      - {series: 'jmllc_label_expected_rate{label="new"}', values: _x151 0.2+0x90}
    alert_rule_test:
      - {alertname: JmllcLabelDrift, eval_time: 240m, exp_alerts: []}

  - name: an older server is judged by its training rates
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+100x60}
      - {series: 'jmllc_label_predictions_total{label="leak"}', values: 0+60x60}
      - {series: 'jmllc_label_training_rate{label="leak"}', values: 0.1+0x60}
    alert_rule_test:
      - alertname: JmllcLabelDrift
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, label: leak}
            exp_annotations:
              summary: The label leak is predicted under half or over twice as often as expected.

  - name: a trickle of rows proves nothing
    interval: 1m
    input_series:
      - {series: 'jmllc_rows_total', values: 0+1x60}
      - {series: 'jmllc_unfamiliar_rows_total', values: 0+1x60}
      - {series: 'jmllc_label_predictions_total{label="leak"}', values: 0+1x60}
      - {series: 'jmllc_label_training_rate{label="leak"}', values: 0.1+0x60}
    alert_rule_test:
      - {alertname: JmllcLabelDrift, eval_time: 60m, exp_alerts: []}
      - {alertname: JmllcUnfamiliarRows, eval_time: 60m, exp_alerts: []}

  - name: one model's trouble is named, and is not hidden by a busier model's health
    interval: 1m
    input_series:
      - {series: 'jmllc_requests_total{model="busy", status="200"}', values: 0+100000x120}
      - {series: 'jmllc_requests_total{model="small", status="503"}', values: 0+10x120}
      - {series: 'jmllc_rows_total{model="busy"}', values: 0+100000x120}
      - {series: 'jmllc_rows_total{model="small"}', values: 0+100x120}
      - {series: 'jmllc_unfamiliar_rows_total{model="busy"}', values: 0x120}
      - {series: 'jmllc_unfamiliar_rows_total{model="small"}', values: 0+50x120}
      - {series: 'jmllc_model_version{model="busy"}', values: 7x120}
      - {series: 'jmllc_model_version{model="small"}', values: 1x120}
      - {series: 'jmllc_expected_rate_rows{model="busy"}', values: 5000x120}
      - {series: 'jmllc_expected_rate_rows{model="small"}', values: 500x120}
      - {series: 'jmllc_label_expected_rate{model="busy", label="bug"}', values: 0.5x120}
      - {series: 'jmllc_label_expected_rate{model="small", label="bug"}', values: 0.1x120}
      - {series: 'jmllc_label_predictions_total{model="busy", label="bug"}', values: 0+50000x120}
      - {series: 'jmllc_label_predictions_total{model="small", label="bug"}', values: 0+50x120}
    alert_rule_test:
      - alertname: JmllcOverloaded
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, model: small}
            exp_annotations:
              summary: Over 1% of requests are turned away.
      - alertname: JmllcUnfamiliarRows
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, model: small}
            exp_annotations:
              summary: Over 10% of rows are unlike the training data.
      - alertname: JmllcLabelDrift
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, model: small, label: bug}
            exp_annotations:
              summary: The label bug is predicted under half or over twice as often as expected.
