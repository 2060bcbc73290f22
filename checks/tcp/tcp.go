// Package tcp is the check that a port accepts connections.
package tcp

import (
	"context"
	"net"
	"time"

	"github.com/belfry-alerts/belfry/checks/internal/probe"
	"github.com/belfry-alerts/belfry/plugins"
)

type settings struct {
	Address string `json:"address" required:"true" doc:"The host:port to connect to."`
}

// Type returns the check type.
func Type() plugins.CheckType {
	return plugins.NewCheckType(
		plugins.Info{Name: "tcp", Doc: "Connects to a port."},
		settings{},
		func(s settings, _ plugins.Config) (plugins.Check, error) {
			address, err := probe.Address("address", s.Address, "")
			if err != nil {
				return nil, err
			}
			return check{address}, nil
		},
	)
}

type check struct{ address string }

func (c check) Check(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
	began := time.Now()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return probe.Unreachable(ctx, c.address, err)
	}
	defer conn.Close()
	return plugins.Result{
		Output:       "connected to " + conn.RemoteAddr().String(),
		Measurements: []plugins.Measurement{probe.Latency(time.Since(began))},
	}, nil
}
