external_url: https://belfry.example.com/
timezone: Europe/Copenhagen

x-probe: &probe
  type: http
  every: 30s
  failures: 5

notifiers:
  - name: ops
    type: slack
    with: {url: "https://chat.example.com", token: "${env:TOKEN}", channel: "#ops"}
    fallback: hook
    template: "{{ .Status }}"
  - {name: hook, type: webhook, with: {url: "http://127.0.0.1:8080"}, send_resolved: no, timeout: 3s}

alerts:
  - {name: LowCredit, key: [builder], dedup: 2d, priority: p3}
  - {name: Flappy, match: env=prod, key: [], keep_firing_for: 10m}
  - {match: {team: data}, dedup: 1h, expire: 2h}
  - {match: ["team=~data|web", env=prod], dedup: 5m}

routes:
  - match: priority=~"P0|P1"
    notify: [ops]
    escalate: [{after: 1h, notify: ops}, {after: 10m, notify: [hook]}]
  - {match: {team: data}, notify: hook, group_by: [alertname]}
  - notify: [ops, ops]

inhibit:
  - {when: 'alertname="NodeDown"', mute: 'job="node"', equal: [instance], wait: 30s}

quiet:
  - {match: 'priority="P4"', days: [Sat, sunday]}
  - {match: team=data, days: fri-mon, from: "22:00", to: "7:30", timezone: Asia/Tokyo}

jobs:
  - {name: reconcile, every: 2m, run: 'echo "$HOME ${USER} $$"', env: {N: 010}, labels: {team: data}, priority: P1}
  - {name: report, cron: "30 2 * * *", type: http, with: {url: "http://127.0.0.1:8080"}, on_store_down: wait}
  - {name: tidy, after: report, run: ./tidy, dir: work, timeout: 1h 30m, retries: 2, overlap: Wait, catch_up: 0}

checks:
  - <<: *probe
    name: shop "eu"
    failures: 1
    with: {url: "http://127.0.0.1:8080"}
  - {name: api, type: http, with: {url: "http://127.0.0.1:8080"}}

heartbeats:
  - {name: backup, cron: "0 3 * * *", timezone: UTC, grace: 30m, secret: ping-secret}
  - {name: sync, every: 1d}

sources:
  - {name: outbox, type: mongodb, with: {uri: "mongodb://127.0.0.1", database: app, collection: alerts}}

tokens:
  - {name: billing, secret: token-secret, can: [raise, Read]}
