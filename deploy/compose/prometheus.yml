global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: shamba
    authorization: {credentials_file: metrics.token}
    static_configs:
      - targets: ["bridge:8000", "scorer:8000", "api:8000", "api-2:8000"]
    # Workers come and go. ShambaNoWorker covers the day when there is none to find.
    dns_sd_configs:
      - {names: [worker], type: A, port: 8000}
