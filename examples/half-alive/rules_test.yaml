# belfry test examples/half-alive/rules_test.yaml
rules: rules.yaml
tests:
  - name: one bad run tells nobody
    events:
      - {check: orders, result: fail, finding: PollingOnly}
      - {at: 10s, check: orders, result: ok}

  - name: a dead push path is told once, and so is its repair
    events:
      - {check: orders, result: fail, finding: PollingOnly}
      - {at: 30m, check: orders, result: ok}
    expect:
      - {at: 10s, within: 10s, alert: PollingOnly}
      - {at: 30m10s, within: 10s, alert: PollingOnly, status: resolved}
