global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: billhook
    static_configs:
      - targets: ["billhook:8000"]

  # These are down unless the stack was started with --profile group.
  - job_name: billhook-group
    static_configs:
      - targets: ["billhook-1:8000", "billhook-2:8000", "billhook-3:8000"]
