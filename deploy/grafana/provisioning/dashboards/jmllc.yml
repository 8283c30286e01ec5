apiVersion: 1
providers:
  - name: jmllc
    type: file
    options:
      path: /etc/grafana/dashboards
