# Scrapes one server on this machine, started with --http 127.0.0.1:7412. The alerts expect the job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: znear
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:7412"]
    # For a server with tokens and TLS. The file holds just the token, and a read-only one will do.
    #scheme: https
    #tls_config: {ca_file: /etc/prometheus/znear-cert.pem}
    #authorization: {credentials_file: /etc/prometheus/znear-token}
