# From this folder: belfry test rules_test.yaml
rules: rules
tests:
  - name: low credit is told once a day
    events:
      - {fire: LowCredit, labels: {builder: acme}, every: 1h, until: 30h}
    expect:
      - {at: 0s, reason: new}
      - {at: 24h, reason: reminder}
