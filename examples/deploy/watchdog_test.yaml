# belfry test examples/deploy/watchdog_test.yaml
rules: watchdog.yaml
tests:
  - name: the pings go out each minute, and stop when Prometheus does
    events:
      - {report: Watchdog, until: 10m}
    expect:
      - {at: 0s, within: 10m, notify: outside, times: 11}

  - name: no other alert counts as a ping
    events:
      - {fire: DiskFull}
    expect:
      - {at: 0s, notify: console}
