package remote

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/wire"
)

// Kind says whether an instance is a notifier or a check.
type Kind wire.Method

// The kinds of instance.
const (
	Notifier = Kind(wire.Method_OPEN_NOTIFIER)
	Check    = Kind(wire.Method_OPEN_CHECK)
)

// Recipe is all that it takes to build an instance.
type Recipe struct {
	Kind   Kind
	Type   string
	Config plugins.Config
}

// Either is an instance of either kind.
type Either interface {
	plugins.Notifier
	plugins.Check
}

// Catalog returns the types that the plugin serves, with build as their constructor.
func (p *Process) Catalog(build func(Recipe) (Either, error)) (catalog plugins.Catalog) {
	for _, info := range p.description.Notifiers {
		catalog.Notifiers = append(catalog.Notifiers, plugins.NotifierType{Info: info,
			New: func(config plugins.Config) (plugins.Notifier, error) {
				return build(Recipe{Notifier, info.Name, config})
			}})
	}
	for _, info := range p.description.Checks {
		catalog.Checks = append(catalog.Checks, plugins.CheckType{Info: info,
			New: func(config plugins.Config) (plugins.Check, error) { return build(Recipe{Check, info.Name, config}) }})
	}
	return catalog
}

// Instance is a notifier or a check inside one process.
type Instance struct {
	session *session
	id      uint64
}

// Open runs a constructor in the plugin.
func (p *Process) Open(ctx context.Context, recipe Recipe) (*Instance, error) {
	config, err := json.Marshal(recipe.Config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	call := &wire.Call{Method: wire.Method(recipe.Kind), Type: recipe.Type, Json: config}
	if _, err := p.session.call(ctx, call); err != nil {
		return nil, err
	}
	return &Instance{session: p.session, id: call.Id}, nil
}

// Notify implements plugins.Notifier.
func (i *Instance) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	reply, err := i.session.call(ctx, &wire.Call{Method: wire.Method_NOTIFY, Instance: i.id, Notification: encodeNotification(&n)})
	return plugins.Receipt{State: reply.GetState()}, err
}

// Check implements plugins.Check.
func (i *Instance) Check(ctx context.Context, run plugins.Run) (result plugins.Result, err error) {
	encoded, err := json.Marshal(run)
	if err != nil {
		return result, err
	}
	reply, err := i.session.call(ctx, &wire.Call{Method: wire.Method_CHECK, Instance: i.id, Json: encoded})
	if len(reply.GetJson()) > 0 {
		err = errors.Join(err, json.Unmarshal(reply.Json, &result))
	}
	return result, err
}

// Close waits for nothing: the plugin closes the instance once its calls have
// returned, and logs any error.
func (i *Instance) Close() error {
	i.session.tell(&wire.Call{Method: wire.Method_CLOSE, Instance: i.id})
	return nil
}
