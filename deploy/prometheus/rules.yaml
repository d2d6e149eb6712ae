# Example alert rules. They expect every master to be scraped under the job name `remora`.
# Each master reports the same gauges, so those take `max`. Counters take `sum`.
groups:
  - name: remora
    rules:
      - alert: RemoraHasNoMaster
        expr: absent(remora_database_up{job="remora"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No master is up with its database. Running tasks go on, but nothing starts.
      - alert: RemoraMasterDown
        expr: up{job="remora"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The master {{ $labels.instance }} does not answer."
      - alert: RemoraDatabaseErrors
        expr: rate(remora_database_errors_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Database calls of {{ $labels.instance }} keep failing. Its log has the cause."
      - alert: RemoraUnconfirmedKill
        expr: max(remora_open_unconfirmed_kills) > 0 or sum(increase(remora_unconfirmed_kills_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A process on an unreachable host could not be killed, so its task may have run twice.
      - alert: RemoraHasNoWorker
        expr: max(remora_workers{state="online"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker takes tasks.
      - alert: RemoraLosesWorkers
        expr: sum(increase(remora_workers_lost_total[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: More than three workers were lost within an hour.
      - alert: RemoraQueueIsOld
        expr: max(remora_queue_age_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: A task has been queued for over 30 minutes. The overview says what it waits for.
      - alert: RemoraTicksAreLate
        expr: >-
          max(remora_tick_overdue_seconds) > 60
          or histogram_quantile(0.9, sum by (le) (rate(remora_tick_lateness_seconds_bucket[10m]))) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Scheduled runs are made over a minute after their ticks.
      - alert: RemoraCannotAlert
        expr: max(remora_failing_alerts) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Remora's own alerts are not getting through. `remora alerts` has the cause.
      - alert: RemoraHoldsRuns
        expr: max(remora_recovery_holding) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database has gone back in time, and runs wait for a person. See `remora recovery`.
      - alert: RemoraLosesExports
        expr: sum by (sink) (increase(remora_exports_dropped_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Spans or lineage events have been dropped. `remora doctor` has the cause.
