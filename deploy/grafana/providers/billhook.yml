apiVersion: 1
providers:
  - name: billhook
    type: file
    options: {path: /etc/grafana/dashboards}
