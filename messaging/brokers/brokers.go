// Package brokers lists the checks that watch message brokers.
package brokers

import (
	"github.com/belfry-alerts/belfry/messaging/redisstreams"
	"github.com/belfry-alerts/belfry/plugins"
)

// Types returns one check type per broker.
func Types() []plugins.CheckType {
	return []plugins.CheckType{redisstreams.Type()}
}
