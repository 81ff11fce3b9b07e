# Sums are by job, since a tenant may move between the daemons of a group.
groups:
  - name: billhook
    rules:
      # The daemon decides each tenant's health. These rules only say how long a state may last.
      - alert: BillhookErrorRising
        expr: max by (job, tenant) (billhook_health{state="error_rising"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} errs well above its usual rate"

      - alert: BillhookOverBudget
        expr: max by (job, tenant) (billhook_health{state="over_budget"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} loses good mail at well over its budget"

      - alert: BillhookLabelsHeld
        expr: max by (job, tenant) (billhook_health{state="holding"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} holds labels from a freeze; learn or discard them"

      - alert: BillhookTenantUnhealthy
        expr: |
          max by (job, tenant, state) (
            billhook_health{level="warning", state!~"error_rising|over_budget|holding|frozen"}
          ) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} is in the state {{ $labels.state }}; its page says what to do"

      - alert: BillhookTenantQuarantined
        expr: max by (job, tenant) (billhook_health{state="quarantined"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "The model of tenant {{ $labels.tenant }} is damaged or keeps failing; roll it back"

      - alert: BillhookDataLost
        # Most losses are accepted at start-up, before a first scrape could show the counter rise.
        expr: |
          increase(billhook_losses_total[1h]) > 0
          or (billhook_losses_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} went on past lost or damaged data; its log says what was lost"

      - alert: BillhookLagging
        expr: sum by (job) (billhook_consumer_lag + billhook_backlog_records) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} messages and records are waiting to be learned"

      - alert: BillhookLearnerStalled
        expr: |
          sum by (job) (billhook_consumer_lag + billhook_backlog_records) > 0
          and sum by (job) (rate(billhook_records_total{outcome=~"learned|dead|duplicate|held"}[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Records are waiting and none is being learned; /readyz may say why

      - alert: BillhookCheckpointStale
        expr: billhook_checkpoint_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has changes that no checkpoint holds, so a restart will be slow"

      - alert: BillhookDeadLetters
        expr: sum by (job) (increase(billhook_records_total{outcome="dead"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records were set aside; /v1/dead-letters gives the reasons

      - alert: BillhookLabelsDriedUp
        expr: |
          sum by (job) (increase(billhook_records_total{outcome="accepted"}[1h])) == 0
          and sum by (job) (billhook_tenants) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No label has arrived for an hour, so the models cannot follow drift

      - alert: BillhookLabelsUnmatched
        expr: |
          sum by (job, tenant) (increase(billhook_unmatched_labels_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Labels of tenant {{ $labels.tenant }} did not find their records; check their ids, retention_hours and max_kept_mb"

      - alert: BillhookRecordsEvicted
        expr: sum by (job, tenant) (increase(billhook_evicted_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} lost records for room before their labels came; raise max_kept_mb"

      - alert: BillhookNotReady
        expr: |
          billhook_ready == 0
          or (up{job=~"billhook.*"} == 0 and on (job, instance) max_over_time(billhook_ready[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready"
