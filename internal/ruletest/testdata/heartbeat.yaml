heartbeats:
  - {name: backup, every: 1h, grace: 10m, labels: {lunch: "yes"}}
quiet:
  - {match: {lunch: "yes"}, from: "12:00", to: "13:00"}
