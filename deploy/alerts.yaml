# Prometheus alert rules for the /metrics of `wfe serve`. Add this file to `rule_files`.
# Every server of a fleet reports the same numbers, so the rules take the `max`.
groups:
  - name: wfe
    rules:
      - alert: WfeMetricsMissing
        expr: absent(wfe_workers)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: wfe serve is down, or cannot reach Redis.

      - alert: WfeRunsWithoutWorkers
        expr: max(wfe_oldest_holdup_seconds{cause="workers"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A run waits for a queue that no worker serves. `wfe list` names it.

      - alert: WfeRunHeldUp
        expr: max(wfe_oldest_holdup_seconds{cause="calls"}) > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A run has waited over 30 minutes for a model, a limit or a batch. `wfe list` says why.

      - alert: WfeRunAwaitsPerson
        expr: max(wfe_oldest_holdup_seconds{cause="person"}) > 86400
        labels: {severity: info}
        annotations:
          summary: A run has been paused, or had a question open, for over a day.

      - alert: WfeCallsFailing
        expr: >
          max(increase(wfe_call_failures_total[15m])) > 5
          and max(rate(wfe_call_failures_total[15m])) / max(rate(wfe_calls_total[15m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of calls fail. `wfe list --status failed` finds their runs.

      - alert: WfeSpendingHigh
        expr: max(increase(wfe_cost_usd_total[1h])) > 100
        labels: {severity: warning}
        annotations:
          summary: The fleet has spent over $100 in an hour.
