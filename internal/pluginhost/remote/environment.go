package remote

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/belfry-alerts/belfry/plugins/wire"
)

// harmless names the variables that a plugin inherits.
var harmless = []string{
	"PATH", "HOME", "USER", "TMPDIR", "TZ", "ZONEINFO", "LANG", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR",
}

// IsProxyVariable reports whether a variable says how to reach the web.
func IsProxyVariable(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}, strings.ToUpper(name))
}

func environment(spec Spec) (env []string) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		holdsPassword := strings.Contains(value, "@")
		if slices.Contains(harmless, name) || IsProxyVariable(name) && !holdsPassword {
			env = append(env, variable)
		}
	}
	for name, value := range spec.Env {
		env = append(env, name+"="+value)
	}
	if spec.MaxMemory > 0 {
		env = append(env, fmt.Sprintf("%s=%d", wire.MemoryKey, spec.MaxMemory))
	}
	return env
}
