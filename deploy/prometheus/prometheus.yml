global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # If the service has API keys, set JMLLC_OPEN_METRICS=1 or add `authorization: {credentials_file: FILE}` here.
  - job_name: jmllc
    static_configs:
      - targets: ["api:8000"]
