# belfry test examples/replicas/rules_test.yaml
rules: rules.yaml
tests:
  - name: other labels do not make a builder's low credit news
    events:
      - {fire: LowCredit, labels: {builder: acme, seen_by: billing}}
      - {at: 1m, fire: LowCredit, labels: {builder: acme, seen_by: shop}}
    expect:
      - {at: 0s, labels: {builder: acme}}

  - name: after a top-up, low credit is told again on the same day
    events:
      - {fire: LowCredit, labels: {builder: acme}}
      - {at: 1h, resolve: LowCredit, labels: {builder: acme}}
      - {at: 2h, fire: LowCredit, labels: {builder: acme}}
    expect:
      - {at: 0s, reason: new}
      - {at: 1h, status: resolved}
      - {at: 2h, reason: new}
