// Package notifiers lists the notifiers that are built into Belfry.
// Each has a package of its own below this one.
package notifiers

import (
	"github.com/belfry-alerts/belfry/notifiers/console"
	"github.com/belfry-alerts/belfry/notifiers/webhook"
	"github.com/belfry-alerts/belfry/plugins"
)

// Builtin returns every built-in type.
func Builtin() []plugins.NotifierType {
	return []plugins.NotifierType{
		console.Type(),
		webhook.Type(),
	}
}
