rules: rules.yaml
tests:
  - name: an alert that is still raised reminds once per window, for a week
    for: 1w
    events: [{fire: LowCredit, labels: {builder: acme}, every: 10m, until: 6d23h}]
    expect:
      - {at: 0, reason: new}
      - {at: 1d, within: 5d, reason: reminder, times: 6}
  - name: the key says what is the same alert, and a missing key label merges nothing
    events:
      - {fire: LowCredit, labels: {builder: acme, left: "3"}}
      - {fire: LowCredit, labels: {builder: acme, left: "2"}}
      - {fire: LowCredit, labels: {builder: other}}
      - {fire: LowCredit, labels: {left: "1"}}
      - {fire: LowCredit, labels: {left: "0"}}
    expect: [{times: 4}]
  - name: from Prometheus an alert is its whole label set
    for: 1m
    events:
      - {report: LowCredit, labels: {builder: acme, left: "3"}}
      - {report: LowCredit, labels: {builder: acme, left: "2"}}
      - {report: LowCredit, labels: {builder: acme, left: "2"}, priority: P1}
    expect: [{times: 3}]
  - name: priority comes from the sender, else the rule, else the severity
    events:
      - {fire: Minor, labels: {n: "1", severity: critical}, priority: p1}
      - {fire: Minor, labels: {n: "2", priority: P3}}
      - {fire: Minor, labels: {n: "3", severity: critical}}
      - {fire: Other, labels: {severity: Warning}}
      - {fire: Other}
    expect:
      - {labels: {n: "1"}, priority: P1}
      - {labels: {n: "2"}, priority: P3}
      - {labels: {n: "3"}, priority: P4}
      - {alert: Other, priority: P3}
      - {alert: Other, priority: P2}
  - name: every route that matches applies, and a notifier is told once
    for: 1m
    events: [{fire: A, labels: {to: pager, also: ops}}]
    expect: [{notify: ops}, {notify: boss}]
  - name: each raise of a P0 is sent, acknowledged or not
    events:
      - {fire: A, priority: P0}
      - {at: 1m, ack: A}
      - {at: 2m, fire: A, priority: P0}
    expect: [{reason: new}, {at: 2m, reason: raised again}]
  - name: a refresh of a P0 takes the claim like any other
    for: 5h
    events: [{report: A, priority: P0, until: 5h}]
    expect: [{reason: new}, {at: 4h, reason: reminder}]
  - name: a priority above the highest told is news and clears an acknowledgement
    for: 6h
    events:
      - {fire: A, priority: P3}
      - {at: 1m, ack: A}
      - {at: 2m, fire: A, priority: P1}
      - {at: 3m, fire: A, priority: P3}
      - {at: 4m, fire: A, priority: P2}
      - {at: 5h, fire: A, priority: P2}
    expect: [{priority: P3}, {at: 2m, reason: priority rose}, {at: 5h, reason: reminder}]
  - name: an acknowledgement stops reminders for a day
    for: 26h
    events:
      - {report: A, until: 26h}
      - {at: 1h, ack: A}
    expect: [{reason: new}, {at: 25h, reason: reminder}]
  - name: a resolve frees the claim and ends the acknowledgement
    events:
      - {fire: A}
      - {at: 1m, ack: A}
      - {at: 2m, resolve: A}
      - {at: 3m, resolve: A}
      - {at: 4m, fire: A}
    expect: [{reason: new}, {at: 2m, status: resolved}, {at: 4m, reason: new}]
  - name: a version at or below the stored one changes nothing
    events:
      - {fire: A, version: 2}
      - {at: 1m, resolve: A, version: 2}
      - {at: 2m, resolve: A, version: 7}
      - {at: 3m, fire: A, version: 6}
      - {at: 4m, resolve: B, version: 2}
      - {at: 5m, fire: B, version: 1}
    expect: [{alert: A}, {at: 2m, status: resolved}]
  - name: a raised alert is never called resolved unless its sender says so, even days later
    events:
      - {fire: A}
      - {at: 6d, resolve: A}
    expect: [{}, {at: 6d, status: resolved, reason: resolved}]
  - name: after the retention it is forgotten
    events:
      - {fire: A}
      - {at: 9d, resolve: A}
    expect: [{}]
  - name: an alert that Prometheus stops posting is no longer reported
    events: [{report: A, until: 10m}]
    expect: [{}, {at: 14m, status: resolved, reason: no longer reported}]
  - name: keep_firing_for makes one incident of a flapping alert
    events:
      - {fire: Flaps, every: 20m, until: 3h}
      - {at: 10m, resolve: Flaps, every: 20m, until: 3h10m}
    expect: [{}, {at: 3h40m, status: resolved}]
  - name: a new episode notifies although resolves are not sent
    events:
      - {fire: A, labels: {to: mail}, every: 10m, until: 20m}
      - {at: 5m, resolve: A, labels: {to: mail}, every: 10m, until: 25m}
    expect: [{within: 20m, reason: new, times: 3}]
  - name: it escalates until it is acknowledged, and all who heard hear the end
    events:
      - {fire: A, labels: {to: pager}}
      - {fire: B, labels: {to: pager}}
      - {at: 9m, ack: B}
      - {at: 30m, resolve: A, labels: {to: pager}}
    expect:
      - {notify: ops, times: 2}
      - {at: 10m, notify: boss, alert: A, reason: escalated}
      - {at: 30m, notify: ops, status: resolved}
      - {at: 30m, notify: boss, status: resolved}
  - name: the escalation goes on when an acknowledgement runs out
    events:
      - {fire: A, labels: {to: pager}}
      - {at: 5m, ack: A, for: 1h}
    expect: [{notify: ops}, {at: 65m, notify: boss}]
  - name: an alert does not lapse while an escalation is owed
    events: [{fire: Brief, labels: {to: pager}}]
    expect: [{notify: ops}, {at: 10m, notify: boss}]
  - name: a check fires at its threshold, reminds on a timer, and resolves
    events:
      - {check: api, result: fail}
      - {at: 5h, check: api, result: ok}
    expect:
      - {at: 1m, within: 30s, alert: CheckFailed}
      - {at: 4h1m, within: 30s, reason: reminder}
      - {at: 5h30s, within: 30s, status: resolved}
  - name: after a rise the new route's steps get their full time
    events:
      - {fire: A, labels: {to: tiers}, priority: P3}
      - {at: 1h, fire: A, labels: {to: tiers}, priority: P1}
    expect: [{notify: ops}, {at: 1h, notify: ops}, {at: 70m, notify: boss}]
  - name: a rise does not put off a step that is pending
    events:
      - {fire: A, labels: {to: pager}, priority: P3}
      - {at: 9m, fire: A, labels: {to: pager}, priority: P1}
    expect: [{notify: ops}, {at: 9m, notify: ops}, {at: 10m, notify: boss}]
