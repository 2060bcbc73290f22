rules: rules.yaml
tests:
  - name: whoever heard that it fired hears the end, silenced or not
    events:
      - {report: A, until: 19m}
      - {at: 5m, silence: 'alertname="A"', for: 2h}
      - {at: 20m, recover: A}
    expect: [{}, {at: 20m, status: resolved}]
  - name: a silenced alert notifies when the silence ends, with no new post
    events:
      - {silence: 'alertname="A"', for: 2d}
      - {at: 1m, fire: A}
    expect: [{at: 2d, reason: new}]
  - name: one that ends under a silence is never heard of
    for: 3h
    events:
      - {silence: 'alertname="A"', for: 2h}
      - {at: 1m, fire: A}
      - {at: 2m, resolve: A}
  - name: a silence holds an escalation
    events:
      - {fire: A, labels: {to: pager}}
      - {at: 5m, silence: 'to="pager"', for: 1h}
    expect: [{notify: ops}, {at: 65m, notify: boss}]
  - name: only a silence holds a P0
    start: 2030-01-07 12:10
    for: 5m
    events:
      - {silence: 'alertname="B"', for: 1h}
      - {fire: NodeDown, labels: {instance: a}}
      - {fire: A, labels: {lunch: "yes", job: node, instance: a, to: group}, priority: P0}
      - {fire: B, priority: P0}
    expect: [{alert: NodeDown}, {alert: A}]
  - name: quiet hours end in the rules' zone
    start: 2030-01-05 23:00
    events: [{fire: Minor}]
    expect: [{at: 25h}]
  - name: a cause inhibits the alerts with equal labels until it ends
    events:
      - {fire: NodeDown, labels: {instance: a, job: node}}
      - {at: 1m, fire: Slow, labels: {job: node, instance: a}}
      - {at: 1m, fire: Slow, labels: {job: node, instance: b}}
      - {at: 9m, resolve: NodeDown, labels: {instance: a, job: node}}
    expect:
      - {alert: NodeDown}
      - {at: 1m, labels: {instance: b}}
      - {at: 9m, alert: NodeDown, status: resolved}
      - {at: 9m, alert: Slow, labels: {instance: a}}
  - name: with wait, a cause that comes a little later still inhibits
    events:
      - {fire: Slow, labels: {job: rack}}
      - {at: 30s, fire: SwitchDown}
    expect: [{at: 30s, alert: SwitchDown}]
  - name: with wait and no cause it goes out after the wait
    events: [{fire: Slow, labels: {job: rack}}]
    expect: [{at: 1m}]
  - name: a silence may name a sender's own priority label
    for: 1m
    events:
      - {silence: 'priority="high"', for: 1h}
      - {report: A, labels: {priority: high}}
      - {report: B, labels: {priority: low}}
    expect: [{alert: B}]
  - name: a cause that ends within the wait leaves the rest of the wait
    events:
      - {fire: SwitchDown}
      - {at: 1s, fire: Slow, labels: {job: rack}}
      - {at: 30s, resolve: SwitchDown}
    expect: [{alert: SwitchDown}, {at: 30s, status: resolved}, {at: 61s, alert: Slow}]
