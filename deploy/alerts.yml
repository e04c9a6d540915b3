# Alerts on the metrics that `pgrehearse run` writes. See docs/monitoring.md.
groups:
  - name: pgrehearse
    rules:
      - alert: RestoreDrillFailed
        expr: max by (drill) (pgrehearse_verdict{verdict="failed"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "The backup, the archive or the data of {{ $labels.drill }} is bad"
          runbook: runbooks/failed-drill.md

      - alert: RestoreDrillCouldNotRun
        expr: max by (drill) (pgrehearse_verdict{verdict="error"}) == 1
        labels:
          severity: warning
        annotations:
          summary: "The machine could not run {{ $labels.drill }}, so its backup is untested"
          runbook: runbooks/failed-drill.md

      # The figures below are of the mirror that was drilled last, so this covers one that missed an objective.
      - alert: MirrorUnproven
        expr: |
          max by (drill) (pgrehearse_mirrors_unproven) > 0
            and on (drill) pgrehearse_verdict{verdict="objective-missed"} == 1
            unless on (drill) (pgrehearse_rto_seconds > pgrehearse_rto_objective_seconds)
            unless on (drill) (pgrehearse_rpo_seconds > pgrehearse_rpo_objective_seconds)
            unless on (drill) pgrehearse_window_met == 0
        labels:
          severity: warning
        annotations:
          summary: "A mirror of {{ $labels.drill }} missed an objective in its last drill"

      # Half an interval of slack, because the figure is a run's start and arrives only at its end.
      - alert: RestoreDrillOverdue
        expr: |
          time() - max by (drill) (last_over_time(pgrehearse_last_run_timestamp_seconds[15d]))
            > 1.5 * max by (drill) (last_over_time(pgrehearse_expected_interval_seconds[15d]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.drill }} has not run for {{ $value | humanizeDuration }}"

      - alert: RestoreDrillsAbsent
        expr: absent(pgrehearse_last_run_timestamp_seconds)
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: No restore drill reports any metrics

      - alert: RecoveryTimeOverObjective
        expr: max by (drill) (pgrehearse_rto_seconds > pgrehearse_rto_objective_seconds)
        labels:
          severity: warning
        annotations:
          summary: "Recovering {{ $labels.drill }} takes {{ $value | humanizeDuration }}, which is over its RTO"

      - alert: RecoveryPointOverObjective
        expr: max by (drill) (pgrehearse_rpo_seconds > pgrehearse_rpo_objective_seconds)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.drill }} would lose {{ $value | humanizeDuration }} of data, which is over its RPO"

      # Damage in the window fails the drill, and so has an alert already.
      - alert: RecoveryWindowUnproved
        expr: |
          sum by (drill) (pgrehearse_window_seconds{state=~"unproved|lost"})
            and on (drill) pgrehearse_window_met == 0
            and on (drill) pgrehearse_verdict{verdict="objective-missed"} == 1
        labels:
          severity: warning
        annotations:
          summary: "The recovery window of {{ $labels.drill }} is missed: {{ $value | humanizeDuration }} is not proved"
          runbook: runbooks/failed-drill.md

  # The objective: for 95% of any 30 days, a drill's latest run is a pass. That leaves a budget of 36 hours.
  # Each alert needs a long window, to show that much is spent, and a short one, to show that it is still going on.
  # A drill younger than the long window is left out: its average would be of too short a time.
  - name: pgrehearse-burn-rate
    rules:
      - alert: RestoreDrillBudgetBurningFast
        expr: |
          1 - min by (drill) (avg_over_time(pgrehearse_passed[1d])) > 6 * 0.05
            and 1 - min by (drill) (avg_over_time(pgrehearse_passed[2h])) > 6 * 0.05
            and on (drill) pgrehearse_passed offset 1d
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.drill }} spent over 20% of its monthly failure budget in a day"

      - alert: RestoreDrillBudgetBurningSlowly
        expr: |
          1 - min by (drill) (avg_over_time(pgrehearse_passed[7d])) > 2 * 0.05
            and 1 - min by (drill) (avg_over_time(pgrehearse_passed[14h])) > 2 * 0.05
            and on (drill) pgrehearse_passed offset 7d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.drill }} spent over 46% of its monthly failure budget in a week"
