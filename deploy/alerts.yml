# Prometheus rules for the /metrics of `perdure serve`, scraped as the job `perdure`.
# docs/monitoring.md says what to do about each. Every server reports the same figures, hence `max`.
groups:
  - name: perdure
    rules:
      - alert: PerdureUnreachable
        expr: absent(up{job="perdure"} == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No API server gives its metrics. The servers or PostgreSQL are down."}
      - alert: PerdureNoWorker
        expr: max by (kind) (perdure_processes) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No {{ $labels.kind }} is up."}
      - alert: PerdureRunsStuck
        expr: max by (tenant) (perdure_runs_stuck) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Runs of {{ $labels.tenant }} neither move nor wait."}
      - alert: PerdureRunsBlocked
        expr: max by (tenant) (perdure_runs_blocked) > 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Runs of {{ $labels.tenant }} are blocked."}
      - alert: PerdureRequestOld
        expr: max by (tenant) (perdure_oldest_request_seconds) > 3 * 86400
        labels: {severity: ticket}
        annotations: {summary: "A request of {{ $labels.tenant }} has waited for over three days."}
      - alert: PerdureCallInDoubt
        expr: max by (tenant) (perdure_doubts) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Nobody knows whether a call of {{ $labels.tenant }} happened."}
      - alert: PerdureConflict
        expr: max by (tenant) (perdure_conflicts) > 0
        labels: {severity: page}
        annotations: {summary: "Something contradicts a ledger of {{ $labels.tenant }}."}
      - alert: PerdureDebtOld
        expr: max by (tenant) (perdure_oldest_debt_seconds) > 3600
        labels: {severity: ticket}
        annotations: {summary: "An undo of {{ $labels.tenant }} has been owed for over an hour."}
      - alert: PerdureOutboxLag
        expr: max by (tenant) (perdure_outbox_lag_seconds) > 900
        labels: {severity: ticket}
        annotations: {summary: "A webhook or channel of {{ $labels.tenant }} is over 15 minutes behind."}
      - alert: PerdureOutboxFailed
        expr: max by (tenant) (perdure_outbox_failed) > 0
        labels: {severity: ticket}
        annotations: {summary: "A delivery of {{ $labels.tenant }} was given up."}
      - alert: PerdureDeletionLag
        expr: max by (tenant) (perdure_deletion_lag_seconds) > 3600
        labels: {severity: ticket}
        annotations: {summary: "Histories or VMs of {{ $labels.tenant }} should have been deleted over an hour ago."}
