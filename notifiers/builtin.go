// Package notifiers lists the notifiers that are built into Belfry.
// Each has a package of its own below this one.
package notifiers

import (
	"github.com/belfry-alerts/belfry/notifiers/command"
	"github.com/belfry-alerts/belfry/notifiers/console"
	"github.com/belfry-alerts/belfry/notifiers/discord"
	"github.com/belfry-alerts/belfry/notifiers/email"
	"github.com/belfry-alerts/belfry/notifiers/ntfy"
	"github.com/belfry-alerts/belfry/notifiers/pagerduty"
	"github.com/belfry-alerts/belfry/notifiers/slack"
	"github.com/belfry-alerts/belfry/notifiers/teams"
	"github.com/belfry-alerts/belfry/notifiers/telegram"
	"github.com/belfry-alerts/belfry/notifiers/webhook"
	"github.com/belfry-alerts/belfry/plugins"
)

// Builtin returns every built-in type.
func Builtin() []plugins.NotifierType {
	return []plugins.NotifierType{
		command.Type(),
		console.Type(),
		discord.Type(),
		email.Type(),
		ntfy.Type(),
		pagerduty.Type(),
		slack.Type(),
		teams.Type(),
		telegram.Type(),
		webhook.Type(),
	}
}
