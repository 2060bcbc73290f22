# Belfry cannot report its own death. Each of these two pings a service
# elsewhere, which alerts when the pings stop.

# Some replica is up and runs jobs.
jobs:
  - {name: still-here, every: 1m, type: http, with: {url: "${env:STILL_HERE_URL}"}}

# The whole way works: Prometheus evaluates its rules and posts, and Belfry delivers.
notifiers:
  - {name: outside, type: webhook, with: {url: "${env:WATCHDOG_URL}"}, send_resolved: false}
  - {name: console, type: console}
alerts:
  - {name: Watchdog, dedup: 1m}
routes:
  - {match: {alertname: Watchdog}, notify: [outside]}
  # Keep a default route to your own notifiers, or every alert would count as a ping.
  - {notify: [console]}
