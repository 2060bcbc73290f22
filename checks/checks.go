// Package checks lists the built-in check types, each of which is a package below it.
package checks

import (
	"github.com/belfry-alerts/belfry/checks/command"
	"github.com/belfry-alerts/belfry/checks/dns"
	"github.com/belfry-alerts/belfry/checks/http"
	"github.com/belfry-alerts/belfry/checks/mongodb"
	"github.com/belfry-alerts/belfry/checks/redis"
	"github.com/belfry-alerts/belfry/checks/tcp"
	"github.com/belfry-alerts/belfry/checks/tls"
	"github.com/belfry-alerts/belfry/plugins"
)

// Builtin returns the types. Keep them across reloads: the HTTP checks that one
// call's types make share their connections.
func Builtin() []plugins.CheckType {
	return []plugins.CheckType{http.Type(), tcp.Type(), tls.Type(), dns.Type(), redis.Type(), mongodb.Type(), command.Type()}
}
