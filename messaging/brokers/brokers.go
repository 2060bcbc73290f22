// Package brokers lists the checks that watch message brokers.
package brokers

import (
	"github.com/belfry-alerts/belfry/messaging/kafka"
	"github.com/belfry-alerts/belfry/messaging/mongoqueue"
	"github.com/belfry-alerts/belfry/messaging/morphium"
	"github.com/belfry-alerts/belfry/messaging/nats"
	"github.com/belfry-alerts/belfry/messaging/pulsar"
	"github.com/belfry-alerts/belfry/messaging/rabbitmq"
	"github.com/belfry-alerts/belfry/messaging/redisstreams"
	"github.com/belfry-alerts/belfry/plugins"
)

// Types returns one check type per broker.
func Types() []plugins.CheckType {
	return []plugins.CheckType{
		kafka.Type(), mongoqueue.Type(), morphium.Type(), nats.Type(), pulsar.Type(), rabbitmq.Type(), redisstreams.Type(),
	}
}
