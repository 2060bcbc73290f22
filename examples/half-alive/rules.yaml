checks:
  - name: orders
    every: 10s
    failures: 2
    type: mongodb-queue
    with:
      uri: "${env:MONGO_URI}"
      database: half_alive
      collection: orders
      waiting: {handled_at: null}
      delivery: push   # orders are meant to be taken at once, so waves are a fault
