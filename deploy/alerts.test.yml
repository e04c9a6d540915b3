# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a bad backup and a broken machine raise different alerts
    interval: 5m
    input_series:
      - { series: 'pgrehearse_verdict{drill="club",verdict="failed"}', values: 0 1 0 }
      - { series: 'pgrehearse_verdict{drill="shop",verdict="failed"}', values: 0 0 0 }
      - { series: 'pgrehearse_verdict{drill="shop",verdict="error"}', values: 0 1 0 }
    alert_rule_test:
      - { eval_time: 0m, alertname: RestoreDrillFailed, exp_alerts: [] }
      - { eval_time: 10m, alertname: RestoreDrillFailed, exp_alerts: [] }
      - eval_time: 5m
        alertname: RestoreDrillFailed
        exp_alerts:
          - exp_labels: { drill: club, severity: critical }
            exp_annotations:
              summary: The backup, the archive or the data of club is bad
              runbook: runbooks/failed-drill.md
      - eval_time: 5m
        alertname: RestoreDrillCouldNotRun
        exp_alerts:
          - exp_labels: { drill: shop, severity: warning }
            exp_annotations:
              summary: The machine could not run shop, so its backup is untested
              runbook: runbooks/failed-drill.md

  - name: a mirror's missed objective outlasts the next mirror's good figures
    interval: 5m
    input_series:
      - { series: 'pgrehearse_mirrors_unproven{drill="club"}', values: 1 1 0 }
      - { series: 'pgrehearse_verdict{drill="club",verdict="objective-missed"}', values: 1 1 0 }
      - { series: 'pgrehearse_rpo_seconds{drill="club"}', values: 900 60 60 }
      - { series: 'pgrehearse_rpo_objective_seconds{drill="club"}', values: 300 300 300 }
    alert_rule_test:
      - { eval_time: 0m, alertname: MirrorUnproven, exp_alerts: [] }
      - eval_time: 5m
        alertname: MirrorUnproven
        exp_alerts:
          - exp_labels: { drill: club, severity: warning }
            exp_annotations:
              summary: A mirror of club missed an objective in its last drill
      - { eval_time: 10m, alertname: MirrorUnproven, exp_alerts: [] }

  - name: a drill is overdue by its own interval, even once its metrics have vanished
    interval: 5m
    input_series:
      - { series: 'pgrehearse_last_run_timestamp_seconds{drill="daily"}', values: 0+0x12 }
      - { series: 'pgrehearse_expected_interval_seconds{drill="daily"}', values: 86400+0x12 }
      - { series: 'pgrehearse_last_run_timestamp_seconds{drill="weekly"}', values: 0+0x600 }
      - { series: 'pgrehearse_expected_interval_seconds{drill="weekly"}', values: 604800+0x600 }
    alert_rule_test:
      - { eval_time: 35h, alertname: RestoreDrillOverdue, exp_alerts: [] }
      - { eval_time: 37h, alertname: RestoreDrillsAbsent, exp_alerts: [] }
      - eval_time: 37h
        alertname: RestoreDrillOverdue
        exp_alerts:
          - exp_labels: { drill: daily, severity: warning }
            exp_annotations: { summary: daily has not run for 1d 13h 0m 0s }

  - name: a day without any metrics is noticed
    interval: 5m
    alert_rule_test:
      - { eval_time: 23h, alertname: RestoreDrillsAbsent, exp_alerts: [] }
      - eval_time: 25h
        alertname: RestoreDrillsAbsent
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: No restore drill reports any metrics }

  - name: only a figure over its own objective alerts
    interval: 5m
    input_series:
      - { series: 'pgrehearse_rto_seconds{drill="club"}', values: 900 960 }
      - { series: 'pgrehearse_rto_objective_seconds{drill="club"}', values: 900 900 }
      - { series: 'pgrehearse_rto_seconds{drill="unjudged"}', values: 9000 9000 }
      - { series: 'pgrehearse_rpo_seconds{drill="club"}', values: 20 420 }
      - { series: 'pgrehearse_rpo_objective_seconds{drill="club"}', values: 300 300 }
    alert_rule_test:
      - { eval_time: 0m, alertname: RecoveryTimeOverObjective, exp_alerts: [] }
      - { eval_time: 0m, alertname: RecoveryPointOverObjective, exp_alerts: [] }
      - eval_time: 5m
        alertname: RecoveryTimeOverObjective
        exp_alerts:
          - exp_labels: { drill: club, severity: warning }
            exp_annotations: { summary: "Recovering club takes 16m 0s, which is over its RTO" }
      - eval_time: 5m
        alertname: RecoveryPointOverObjective
        exp_alerts:
          - exp_labels: { drill: club, severity: critical }
            exp_annotations: { summary: "club would lose 7m 0s of data, which is over its RPO" }

  - name: a missed window alerts once, and not for an accepted loss or beside a failure
    interval: 5m
    input_series:
      - { series: 'pgrehearse_window_met{drill="club"}', values: 0 1 0 }
      - { series: 'pgrehearse_window_seconds{drill="club",state="proved"}', values: 86400 86400 86400 }
      - { series: 'pgrehearse_window_seconds{drill="club",state="unproved"}', values: 7200 0 0 }
      - { series: 'pgrehearse_window_seconds{drill="club",state="lost"}', values: 600 600 900 }
      - { series: 'pgrehearse_verdict{drill="club",verdict="objective-missed"}', values: 1 0 0 }
      - { series: 'pgrehearse_mirrors_unproven{drill="club"}', values: 1 0 1 }
    alert_rule_test:
      - { eval_time: 0m, alertname: MirrorUnproven, exp_alerts: [] }
      - eval_time: 0m
        alertname: RecoveryWindowUnproved
        exp_alerts:
          - exp_labels: { drill: club, severity: warning }
            exp_annotations:
              summary: "The recovery window of club is missed: 2h 10m 0s is not proved"
              runbook: runbooks/failed-drill.md
      - { eval_time: 5m, alertname: RecoveryWindowUnproved, exp_alerts: [] }
      - { eval_time: 10m, alertname: RecoveryWindowUnproved, exp_alerts: [] }

  - name: a long failure burns fast, then slowly, and the alerts end soon after the fix
    interval: 5m
    input_series:
      # A week of passes, 20 hours of failure, then passes again.
      - { series: 'pgrehearse_passed{drill="club"}', values: 1+0x2015 0+0x239 1+0x300 }
      # One bad hour.
      - { series: 'pgrehearse_passed{drill="shop"}', values: 1+0x2100 0+0x11 1+0x450 }
      # A new drill, which fails from its first run.
      - { series: 'pgrehearse_passed{drill="new"}', values: _x2080 0+0x200 }
    alert_rule_test:
      - { eval_time: 174h, alertname: RestoreDrillBudgetBurningFast, exp_alerts: [] }
      - { eval_time: 176h, alertname: RestoreDrillBudgetBurningSlowly, exp_alerts: [] }
      - { eval_time: 190h, alertname: RestoreDrillBudgetBurningFast, exp_alerts: [] }
      - { eval_time: 202h, alertname: RestoreDrillBudgetBurningSlowly, exp_alerts: [] }
      - eval_time: 176h
        alertname: RestoreDrillBudgetBurningFast
        exp_alerts:
          - exp_labels: { drill: club, severity: critical }
            exp_annotations: { summary: club spent over 20% of its monthly failure budget in a day }
      - eval_time: 186h
        alertname: RestoreDrillBudgetBurningSlowly
        exp_alerts:
          - exp_labels: { drill: club, severity: warning }
            exp_annotations: { summary: club spent over 46% of its monthly failure budget in a week }
