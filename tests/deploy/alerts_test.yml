# For `promtool test rules`. Each alert fires in its own trouble, and nothing else does.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: the error stays high for one tenant, and another recovers from a drift
    interval: 1m
    input_series:
      - {series: 'billhook_health{job="billhook", tenant="rising", state="error_rising", level="warning"}', values: 0+0x60 1+0x60}
      - {series: 'billhook_health{job="billhook", tenant="brief", state="error_rising", level="warning"}', values: 0+0x68 1+0x7 0+0x40}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, tenant) (ALERTS{alertstate="firing"})', eval_time: 65m}
      - {expr: *firing, eval_time: 75m, exp_samples: [{labels: '{alertname="BillhookErrorRising", tenant="rising"}', value: 1}]}
      - {expr: *firing, eval_time: 110m, exp_samples: [{labels: '{alertname="BillhookErrorRising", tenant="rising"}', value: 1}]}

  - name: tenants are over budget, guessing, in quarantine, frozen on purpose and new
    interval: 1m
    input_series:
      - {series: 'billhook_health{job="billhook", tenant="over", state="over_budget", level="warning"}', values: 0+0x20 1+0x39}
      - {series: 'billhook_health{job="billhook", tenant="noise", state="guessing", level="warning"}', values: 0+0x20 1+0x39}
      - {series: 'billhook_health{job="billhook", tenant="broken", state="quarantined", level="critical"}', values: 0+0x57 1+0x2}
      - {series: 'billhook_health{job="billhook", tenant="frozen", state="frozen", level="warning"}', values: 1+0x60}
      - {series: 'billhook_health{job="billhook", tenant="new", state="starting", level="notice"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 45m}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="BillhookOverBudget", tenant="over"}', value: 1}
          - {labels: '{alertname="BillhookTenantUnhealthy", tenant="noise"}', value: 1}
          - {labels: '{alertname="BillhookTenantQuarantined", tenant="broken"}', value: 1}

  - name: one tenant's labels find no record, one loses records for room, and one holds labels
    interval: 1m
    input_series:
      - {series: 'billhook_unmatched_labels_total{job="billhook", tenant="a"}', values: 0+0x60 1+0x29}
      - {series: 'billhook_evicted_records_total{job="billhook", tenant="b"}', values: 0+0x80 9+0x9}
      - {series: 'billhook_health{job="billhook", tenant="c", state="holding", level="warning"}', values: 0+0x20 1+0x69}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="BillhookLabelsUnmatched", tenant="a"}', value: 1}
          - {labels: '{alertname="BillhookRecordsEvicted", tenant="b"}', value: 1}
          - {labels: '{alertname="BillhookLabelsHeld", tenant="c"}', value: 1}

  - name: the daemon learns, but falls behind
    interval: 1m
    input_series:
      - {series: 'billhook_consumer_lag{job="billhook"}', values: 0+1000x30}
      - {series: 'billhook_backlog_records{job="billhook"}', values: 50+0x30}
      - {series: 'billhook_records_total{job="billhook", outcome="learned"}', values: 0+1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="BillhookLagging"}', value: 1}]}

  - name: learning stops while idle, and then with records waiting
    interval: 1m
    input_series:
      - {series: 'billhook_consumer_lag{job="billhook"}', values: 0+0x30}
      - {series: 'billhook_backlog_records{job="billhook"}', values: 0+0x20 50+0x9}
      - {series: 'billhook_records_total{job="billhook", outcome="learned"}', values: 700+0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="BillhookLearnerStalled"}', value: 1}]}

  - name: one daemon accepts a loss as it starts, one meets a loss later, and one has none
    interval: 1m
    input_series:
      - {series: 'billhook_losses_total{job="billhook", instance="at-start"}', values: 1+0x180}
      - {series: 'billhook_losses_total{job="billhook", instance="later"}', values: 0+0x90 1+0x89}
      - {series: 'billhook_losses_total{job="billhook", instance="whole"}', values: 0+0x180}
      - {series: 'process_start_time_seconds{job="billhook", instance="at-start"}', values: 0+0x180}
      - {series: 'process_start_time_seconds{job="billhook", instance="later"}', values: 0+0x180}
      - {series: 'process_start_time_seconds{job="billhook", instance="whole"}', values: 0+0x180}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="BillhookDataLost"}', value: 1}]}
      - {expr: *firing, eval_time: 80m}
      - {expr: *firing, eval_time: 100m, exp_samples: [{labels: '{alertname="BillhookDataLost"}', value: 1}]}
      - {expr: *firing, eval_time: 180m}

  - name: checkpoints stop
    interval: 1m
    input_series:
      - {series: 'billhook_checkpoint_age_seconds{job="billhook"}', values: 9+0x15 60+60x14}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="BillhookCheckpointStale"}', value: 1}]}

  - name: one record is set aside
    interval: 1m
    input_series:
      - {series: 'billhook_records_total{job="billhook", outcome="dead"}', values: 0+0x10 1+0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="BillhookDeadLetters"}', value: 1}]}
      - {expr: *firing, eval_time: 30m}

  - name: labels stop for one deployment, and another never had any
    interval: 1m
    input_series:
      - {series: 'billhook_records_total{job="billhook", outcome="accepted"}', values: 0+10x20 200+0x90}
      - {series: 'billhook_tenants{job="billhook"}', values: 1+0x110}
      - {series: 'billhook_records_total{job="billhook-new", outcome="accepted"}', values: 0+0x110}
      - {series: 'billhook_tenants{job="billhook-new"}', values: 0+0x110}
    promql_expr_test:
      - {expr: *firing, eval_time: 70m}
      - {expr: *firing, eval_time: 100m, exp_samples: [{labels: '{alertname="BillhookLabelsDriedUp"}', value: 1}]}

  - name: one daemon goes down, one turns unready, and one was never started
    interval: 1m
    input_series:
      - {series: 'up{job="billhook", instance="down"}', values: 1+0x10 0+0x10}
      - {series: 'billhook_ready{job="billhook", instance="down"}', values: 1+0x10 stale}
      - {series: 'billhook_ready{job="billhook", instance="unready"}', values: 1+0x10 0+0x10}
      - {series: 'up{job="billhook-group", instance="never"}', values: 0+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="BillhookNotReady"}', value: 2}]}
