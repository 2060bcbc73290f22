# With no notifiers and no routes, every alert is printed on the console.

jobs:
  - name: hello
    every: 2s
    run: echo "hello from the window $BELFRY_WINDOW"

  # This one fails every time. You are told once, and not again for four hours.
  - name: check-credit
    every: 2s
    run: echo "the builder acme has 3 credits left"; exit 1

alerts:
  # Try it: go run ./cmd/belfry fire LowCredit builder=acme
  - name: LowCredit
    key: [builder]
    dedup: 24h
