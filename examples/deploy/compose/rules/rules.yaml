# With no notifiers, alerts go to the console: `docker compose logs`.
external_url: http://127.0.0.1:9393

alerts:
  - {name: LowCredit, key: [builder], dedup: 24h}

jobs:
  - {name: reconcile, every: 2m, run: 'echo "reconciling $BELFRY_WINDOW"'}
