// Package web is Belfry's web page.
package web

import (
	"net/http"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/rules"
)

// Routes returns the pages.
func Routes(*desk.Desk, *access.Guard) []access.Route {
	return []access.Route{{Pattern: "GET /{$}", Needs: rules.CanRead, Handler: http.RedirectHandler("/v1/alerts", http.StatusFound).ServeHTTP}}
}
