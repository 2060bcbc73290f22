rules: heartbeat.yaml
tests:
  - name: one that is never pinged alerts, and a ping resolves it
    for: 150m
    events: [{at: 2h, ping: backup}]
    expect:
      - {at: 70m, alert: HeartbeatMissed}
      - {at: 2h, alert: HeartbeatMissed, status: resolved}
  - name: a failure alerts at once
    for: 1h
    events: [{at: 5m, ping: backup/3}]
    expect: [{at: 5m, alert: HeartbeatFailed}]
  - name: quiet hours hold for a heartbeat's alerts
    start: 2030-01-07 11:00
    expect: [{at: 2h, alert: HeartbeatMissed}]
