// Belfry runs periodic jobs once per window, watches services and message queues,
// and tells people once when something is wrong.
package main

import (
	"os"
	_ "time/tzdata" // replicas must agree on zones, even where the host has none

	"github.com/belfry-alerts/belfry/internal/cli"
	"github.com/belfry-alerts/belfry/internal/process"
)

func main() {
	process.Conceal()
	process.AsInit()
	os.Exit(cli.Main(os.Args[1:]))
}
