timezone: Europe/Copenhagen
notifiers:
  - {name: ops, type: console}
  - {name: boss, type: console}
  - {name: chat, type: console, burst: 3}
  - {name: mail, type: console, send_resolved: false}
  - {name: hook, type: console, fallback: spare}
  - {name: spare, type: console}
  - {name: flaky, type: console, fallback: chat}
alerts:
  - {name: LowCredit, key: [builder], dedup: 24h}
  - {name: Flaps, keep_firing_for: 30m}
  - {name: Minor, priority: P4}
  - {name: Brief, dedup: 1m, expire: 5m}
routes:
  - {match: {to: pager}, notify: [ops], escalate: [{after: 10m, notify: [boss]}]}
  - {match: {to: group}, notify: [ops], group_by: [alertname], group_wait: 30s, group_interval: 5m}
  - {match: {to: chat}, notify: [chat]}
  - {match: {to: mail}, notify: [mail]}
  - {match: {to: mailgroup}, notify: [mail], group_by: [alertname]}
  - {match: {to: hook}, notify: [hook]}
  - {match: {to: hookgroup}, notify: [hook], group_by: [alertname]}
  - {match: {also: ops}, notify: [ops, boss]}
  - {match: {to: flaky}, notify: [flaky]}
  - {match: {to: crowd}, notify: [ops], escalate: [{after: 10m, notify: [chat]}]}
  - {match: 'to="tiers", priority="P3"', notify: [ops], escalate: [{after: 4h, notify: [boss]}]}
  - {match: 'to="tiers", priority="P1"', notify: [ops], escalate: [{after: 10m, notify: [boss]}]}
  - notify: [ops]
inhibit:
  - {when: 'alertname="NodeDown"', mute: 'job="node"', equal: [instance]}
  - {when: 'alertname="SwitchDown"', mute: 'job="rack"', wait: 1m}
quiet:
  - {match: 'priority="P4"', days: [sat, sun], from: "00:00", to: "24:00"}
  - {match: {lunch: "yes"}, from: "12:00", to: "13:00"}
checks:
  - {name: api, every: 30s, type: http, with: {url: "http://127.0.0.1:1/"}, failures: 3}
