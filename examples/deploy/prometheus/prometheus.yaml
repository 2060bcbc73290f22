# The file belfry-token holds the secret of a token with `can: [raise, read]`.
rule_files: [alerts.yaml]

alerting:
  alertmanagers:
    # Name each replica, not a load balancer: Prometheus does not retry a failed post.
    - authorization: {credentials_file: belfry-token}
      static_configs:
        - targets: ["belfry-1:9393", "belfry-2:9393", "belfry-3:9393"]

scrape_configs:
  - job_name: belfry
    scrape_interval: 15s
    authorization: {credentials_file: belfry-token}
    static_configs:
      - targets: ["belfry-1:9393", "belfry-2:9393", "belfry-3:9393"]
