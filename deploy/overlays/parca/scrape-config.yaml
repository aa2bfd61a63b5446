# For Parca's own configuration. Parca needs the same token, and the right to watch these pods.
scrape_configs:
  - job_name: pybpfprof
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/pybpfprof/token
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [pybpfprof]
    profiling_config:
      pprof_config:
        process_cpu: {enabled: true, delta: true, path: /debug/pprof/profile}
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
