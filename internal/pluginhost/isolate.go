package pluginhost

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/belfry-alerts/belfry/internal/pluginhost/remote"
	"github.com/belfry-alerts/belfry/plugins"
)

// Isolate returns the same types, with checks that run in one supervised child
// process of bounded memory. The command argv must pass those types to
// plugins.Serve. The child starts at the first Check, and stops when every
// instance has been closed. Calls of Isolate must differ in argv.
func (h *Host) Isolate(types []plugins.CheckType, argv []string) []plugins.CheckType {
	child := &child{host: h, argv: argv, types: typeNames(plugins.Catalog{Checks: types})}
	isolated := make([]plugins.CheckType, len(types))
	for i, t := range types {
		isolated[i] = plugins.CheckType{Info: t.Info, New: func(config plugins.Config) (plugins.Check, error) {
			if err := validate(t, config); err != nil {
				return nil, err
			}
			return newInstance(child.hold(), remote.Recipe{Kind: remote.Check, Type: t.Name, Config: config}), nil
		}}
	}
	return isolated
}

// validate is safe in this process, since constructors contact nothing.
func validate(t plugins.CheckType, config plugins.Config) error {
	check, err := t.New(config)
	if closer, ok := check.(io.Closer); ok && err == nil {
		return closer.Close()
	}
	return err
}

// child hands all instances that are open at one time the same supervisor.
type child struct {
	host  *Host
	argv  []string
	types []string

	mu     sync.Mutex
	latest *supervisor
}

func (c *child) hold() *supervisor {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil || !c.latest.hold() {
		c.latest = c.host.newSupervisor(remote.Spec{Argv: c.argv, Env: proxies(), MaxMemory: c.host.options.IsolatedMemory})
		c.latest.builtIn, c.latest.status.Types = true, c.types
	}
	return c.latest
}

// proxies lets Belfry's own checks use a proxy that wants a password, as the others do.
func proxies() map[string]string {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); remote.IsProxyVariable(name) {
			env[name] = value
		}
	}
	return env
}
