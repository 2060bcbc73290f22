# go run ./cmd/belfry test examples/quickstart/rules_test.yaml
rules: rules.yaml
tests:
  - name: low credit is told once a day for each builder
    events:
      - {fire: LowCredit, labels: {builder: acme}, every: 10m, until: 30h}
      - {at: 1h, fire: LowCredit, labels: {builder: globex}}
    expect:
      - {at: 0s, notify: console, labels: {builder: acme}}
      - {at: 1h, notify: console, labels: {builder: globex}}
      - {at: 24h, notify: console, labels: {builder: acme}, reason: reminder}
