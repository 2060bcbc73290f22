rules: rules.yaml
tests:
  - name: a group waits, then sends its members' state at its interval
    events:
      - {fire: A, labels: {to: group, n: "1"}}
      - {at: 10s, fire: A, labels: {to: group, n: "2"}}
      - {at: 1m, fire: A, labels: {to: group, n: "3"}}
      - {at: 2m, resolve: A, labels: {to: group, n: "1"}}
      - {at: 7m, resolve: A, labels: {to: group, n: "2"}}
      - {at: 8m, resolve: A, labels: {to: group, n: "3"}}
      - {at: 11m, fire: A, labels: {to: group, n: "4"}}
    expect:
      - {at: 30s, alerts: 2, reason: new}
      - {at: 5m30s, alerts: 3, reason: changed}
      - {at: 10m30s, alerts: 2, status: resolved}
      - {at: 11m30s, alerts: 1, reason: new}
  - name: a member that ended before it was announced is still told as having fired
    events:
      - {fire: A, labels: {to: group}}
      - {at: 10s, resolve: A, labels: {to: group}}
      - {fire: B, labels: {to: mailgroup}}
      - {at: 10s, resolve: B, labels: {to: mailgroup}}
    expect:
      - {at: 30s, notify: ops}
      - {at: 30s, notify: ops, status: resolved}
      - {at: 30s, notify: mail}
  - name: a group reminds once per window, however many members ask
    for: 7h
    events:
      - {report: A, labels: {to: group, n: "1"}, until: 7h}
      - {at: 1h, report: A, labels: {to: group, n: "2"}, until: 7h}
    expect:
      - {at: 30s}
      - {at: 1h30s, alerts: 2}
      - {at: 5h30s, reason: reminder}
  - name: a cause that arrives within group_wait keeps a member out until it ends
    events:
      - {fire: Slow, labels: {to: group, job: node, instance: a}}
      - {at: 10s, fire: NodeDown, labels: {instance: a}}
      - {at: 7m, resolve: NodeDown, labels: {instance: a}}
    expect:
      - {at: 10s, alert: NodeDown}
      - {at: 7m, alert: NodeDown, status: resolved}
      - {at: 7m, within: 5s, alert: Slow}
  - name: a group does not call a member resolved that fires again as a P0
    events:
      - {fire: A, labels: {to: group}}
      - {at: 1m, resolve: A, labels: {to: group}}
      - {at: 2m, fire: A, labels: {to: group}, priority: P0}
      - {at: 20m, resolve: A, labels: {to: group}}
    expect:
      - {at: 30s}
      - {at: 2m, priority: P0}
      - {at: 20m, within: 30s, status: resolved, times: 2}
  - name: past the burst, alerts of one name share a message and hide no other
    events:
      - {fire: A, labels: {to: chat, n: "1"}}
      - {fire: A, labels: {to: chat, n: "2"}}
      - {fire: A, labels: {to: chat, n: "3"}}
      - {fire: A, labels: {to: chat, n: "4"}}
      - {fire: A, labels: {to: chat, n: "5"}}
      - {fire: A, labels: {to: chat, n: "6"}, priority: P0}
      - {fire: B, labels: {to: chat}}
      - {at: 2m, fire: A, labels: {to: chat, n: "7"}}
    expect:
      - {alert: A, priority: P2, times: 3}
      - {priority: P0}
      - {alert: B}
      - {at: 10s, alerts: 2}
      - {at: 2m, labels: {n: "7"}}
  - name: a retry never turns a firing message into a resolve
    events:
      - {notifier: mail, result: fail}
      - {fire: A, labels: {to: mail}}
      - {at: 1m, resolve: A, labels: {to: mail}}
      - {at: 5m, notifier: mail, result: ok}
    expect: [{at: 5m, within: 30s}]
  - name: the fallback is told after a minute, and hears the end too
    events:
      - {notifier: hook, result: fail}
      - {fire: A, labels: {to: hook}}
      - {at: 5m, notifier: hook, result: ok}
      - {at: 20m, resolve: A, labels: {to: hook}}
    expect:
      - {at: 1m, notify: spare}
      - {at: 5m, within: 30s, notify: hook}
      - {at: 20m, notify: hook, status: resolved}
      - {at: 20m, notify: spare, status: resolved}
  - name: the fallback hears of a group's later members while the notifier is down
    events:
      - {notifier: hook, result: fail}
      - {fire: A, labels: {to: hookgroup, n: "1"}}
      - {at: 3m, fire: A, labels: {to: hookgroup, n: "2"}}
    expect:
      - {at: 90s, notify: spare, alerts: 1}
      - {at: 5m30s, within: 30s, notify: spare, alerts: 2}
  - name: the fallback is told at once of a P0 and after a refusal
    events:
      - {notifier: hook, result: fail}
      - {fire: A, labels: {to: hook}, priority: P0}
      - {at: 1m, notifier: hook, result: refuse}
      - {at: 2m, fire: B, labels: {to: hook}}
    expect: [{notify: spare, alert: A}, {at: 2m, notify: spare, alert: B}]
  - name: a lane keeps ten entries, and folds good news before bad
    events:
      - {notifier: ops, result: fail}
      - {fire: A, every: 2s, until: 1m}
      - {at: 1s, resolve: A, every: 2s, until: 61s}
      - {at: 5m, notifier: ops, result: ok}
    expect:
      - {at: 5m, within: 30s, times: 7}
      - {at: 5m, within: 30s, status: resolved, times: 3}
  - name: a send is retried for a day, and is then a dead letter
    events:
      - {notifier: ops, result: fail}
      - {fire: A}
      - {at: 2h, fire: B}
      - {at: 25h, notifier: ops, result: ok}
    expect: [{at: 25h, within: 30s, alert: B}]
  - name: a member that was inhibited until it ended is never told
    events:
      - {fire: Slow, labels: {to: group, job: node, instance: a}}
      - {at: 10s, fire: NodeDown, labels: {instance: a}}
      - {at: 7m, resolve: NodeDown, labels: {instance: a}}
      - {at: 7m, resolve: Slow, labels: {to: group, job: node, instance: a}}
    expect: [{at: 10s, alert: NodeDown}, {at: 7m, alert: NodeDown, status: resolved}]
  - name: a burst holds for escalations
    events:
      - {at: 0, fire: A, labels: {to: crowd, n: "0"}}
      - {at: 0, fire: A, labels: {to: crowd, n: "1"}}
      - {at: 0, fire: A, labels: {to: crowd, n: "2"}}
      - {at: 0, fire: A, labels: {to: crowd, n: "3"}}
      - {at: 0, fire: A, labels: {to: crowd, n: "4"}}
    expect:
      - {notify: ops, times: 5}
      - {at: 10m, notify: chat, times: 3}
      - {at: 10m10s, notify: chat, alerts: 2}
  - name: a burst holds for a fallback, which hears the ends the same way
    events:
      - {notifier: flaky, result: refuse}
      - {at: 0, fire: A, labels: {to: flaky, n: "0"}}
      - {at: 0, fire: A, labels: {to: flaky, n: "1"}}
      - {at: 0, fire: A, labels: {to: flaky, n: "2"}}
      - {at: 0, fire: A, labels: {to: flaky, n: "3"}}
      - {at: 0, fire: A, labels: {to: flaky, n: "4"}}
      - {at: 5m, resolve: A, labels: {to: flaky, n: "0"}}
      - {at: 5m, resolve: A, labels: {to: flaky, n: "1"}}
      - {at: 5m, resolve: A, labels: {to: flaky, n: "2"}}
      - {at: 5m, resolve: A, labels: {to: flaky, n: "3"}}
      - {at: 5m, resolve: A, labels: {to: flaky, n: "4"}}
    expect:
      - {notify: chat, times: 3}
      - {at: 10s, notify: chat, alerts: 2}
      - {at: 5m, notify: chat, status: resolved, times: 3}
      - {at: 5m10s, notify: chat, status: resolved, alerts: 2}
