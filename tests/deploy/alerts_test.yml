# For `promtool test rules`. Each alert fires in its own trouble, and nothing else does.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: error rises for one tenant, is high but steady for another, and noisy for a small one
    interval: 1m
    input_series:
      - {series: 'billhook_scored_total{job="billhook", tenant="rising"}', values: 0+1000x90}
      - {series: 'billhook_wrong_total{job="billhook", tenant="rising"}', values: 0+20x60 1400+200x29}
      - {series: 'billhook_error_rate{job="billhook", tenant="rising"}', values: 0.1+0x90}
      - {series: 'billhook_error_rate{job="billhook", tenant="steady"}', values: 0.3+0x90}
      - {series: 'billhook_error_rate{job="billhook", tenant="small"}', values: 0.1+0x90}
      - {series: 'billhook_scored_total{job="billhook", tenant="complaints"}', values: 0+1000x90}
      - {series: 'billhook_wrong_total{job="billhook", tenant="complaints"}', values: 0+20x60 2200+1000x29}
      - {series: 'billhook_scored_total{job="billhook", tenant="steady"}', values: 0+1000x90}
      - {series: 'billhook_wrong_total{job="billhook", tenant="steady"}', values: 0+300x90}
      - {series: 'billhook_scored_total{job="billhook", tenant="small"}', values: 0+2x90}
      - {series: 'billhook_wrong_total{job="billhook", tenant="small"}', values: 0+0x60 1+1x29}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, tenant) (ALERTS{alertstate="firing"})', eval_time: 60m}
      - expr: *firing
        eval_time: 75m
        exp_samples: [{labels: '{alertname="BillhookErrorRising", tenant="rising"}', value: 1}]

  - name: one tenant loses twice its budget, and another wanders about it
    interval: 1m
    input_series:
      - {series: 'billhook_false_positive_budget{job="billhook", tenant="over"}', values: 0.01+0x60}
      - {series: 'billhook_false_positive_rate{job="billhook", tenant="over"}', values: 0.01+0x20 0.02+0x39}
      - {series: 'billhook_false_positive_budget{job="billhook", tenant="near"}', values: 0.01+0x60}
      - {series: 'billhook_false_positive_rate{job="billhook", tenant="near"}', values: 0.012+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 45m}
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="BillhookOverBudget", tenant="over"}', value: 1}]}

  - name: one tenant's labels find no record, one loses records for room, and one holds labels
    interval: 1m
    input_series:
      - {series: 'billhook_unmatched_labels_total{job="billhook", tenant="a"}', values: 0+0x60 1+0x29}
      - {series: 'billhook_evicted_records_total{job="billhook", tenant="b"}', values: 0+0x80 9+0x9}
      - {series: 'billhook_held_labels{job="billhook", tenant="c"}', values: 0+0x20 5+0x69}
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
