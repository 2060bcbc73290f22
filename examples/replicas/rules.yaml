# With no notifiers, an alert is printed on the console of the replica that sends it.

alerts:
  # Each builder's low credit is told once a day, whichever replicas hear of it.
  - name: LowCredit
    key: [builder]
    dedup: 24h

jobs:
  # One replica runs this at each even minute.
  - name: reconcile
    every: 2m
    run: ./reconcile.sh
    timeout: 90s
