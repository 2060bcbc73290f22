# Belfry raises alerts of its own for most of these faults. These have other
# names, and still work when a replica is too ill to speak for itself.
groups:
  - name: belfry
    rules:
      - alert: BelfryReplicaDown
        expr: up{job="belfry"} == 0
        for: 2m
        labels: {severity: error}
        annotations: {summary: "Belfry on {{ $labels.instance }} does not answer."}
      - alert: BelfryReplicaRestarting
        expr: changes(process_start_time_seconds{job="belfry"}[15m]) > 3
        labels: {severity: error}
        annotations: {summary: "Belfry on {{ $labels.instance }} keeps starting again."}
      - alert: BelfryReplicaStuck
        expr: belfry_loop_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The loop {{ $labels.loop }} on {{ $labels.instance }} makes no progress."}
      - alert: BelfryReplicaWithoutRedis
        expr: belfry_store_up == 0
        for: 2m
        labels: {severity: error}
        annotations: {summary: "{{ $labels.instance }} cannot use Redis, so alerts and jobs may come twice."}
      - alert: BelfryReplicaOnOldRules
        expr: belfry_rules_valid == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its rules files, and would not start with them."}
      - alert: BelfrySendsFailing
        expr: |
          sum by (notifier) (rate(belfry_notifications_total{outcome!="sent"}[10m]))
            > sum by (notifier) (rate(belfry_notifications_total{outcome="sent"}[10m]))
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Most attempts to tell {{ $labels.notifier }} fail."}
      - alert: BelfryMessagesUndelivered
        expr: max by (notifier) (belfry_dead_letters) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.notifier }} has dead letters."}
      - alert: BelfryJobsStartLate
        expr: histogram_quantile(0.9, sum by (le) (rate(belfry_job_start_delay_seconds_bucket[15m]))) > 3
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "One in ten runs starts more than three seconds late."}

      # This always fires. ../watchdog.yaml passes it on to a service that alerts when it stops coming.
      - alert: Watchdog
        expr: vector(1)
        annotations: {summary: "Prometheus and Belfry can deliver an alert."}
