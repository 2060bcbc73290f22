package cli

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) healthCommand() *cobra.Command {
	var (
		c               connection
		listen, tlsCert string
		ready           bool
	)
	cmd := &cobra.Command{
		Use: "health", Short: "Exit with 0 if the replica is healthy, for a container's health check", Args: arguments(0, 0),
		Long:    "Exit with 0 if the replica is healthy. It finds the replica by the variables that `belfry run` reads, and needs no token.",
		Example: "  belfry health\n  BELFRY_LISTEN=:8443 BELFRY_TLS_CERT=tls.crt belfry health --ready",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			// BELFRY_URL may name a load balancer, whose answer says nothing of this replica.
			if !cmd.Flags().Changed("url") && (listen != "" || tlsCert != "") {
				if c, err = ownListener(cmp.Or(listen, defaultListen), tlsCert != "", c.Timeout); err != nil {
					return err
				}
			}
			replica, err := a.connect(c)
			if err != nil {
				return err
			}
			path := "/-/healthy"
			if ready {
				path = "/-/ready"
			}
			if _, err = replica.Send(cmd.Context(), http.MethodGet, path, "", nil); err == nil {
				a.out.line("OK")
			}
			return err
		},
	}
	flags := cmd.Flags()
	c.addFlags(flags, 3*time.Second)
	flags.StringVar(&listen, "listen", "", "the address that the replica serves on")
	flags.StringVar(&tlsCert, "tls-cert", "", "the replica's certificate file, if it serves HTTPS")
	flags.BoolVar(&ready, "ready", false, "ask whether it is ready for requests instead")
	allowEnvironment(flags, "listen", "tls-cert")
	return cmd
}

// ownListener returns the way to a replica on this machine.
func ownListener(listen string, https bool, timeout time.Duration) (c connection, err error) {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return c, fmt.Errorf("--listen takes HOST:PORT, such as %s: %w", defaultListen, err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	c.URL, c.Timeout, c.Direct = "http://"+net.JoinHostPort(host, port), timeout, true
	if https {
		// The certificate is for the public name, and this request carries no secret.
		c.URL, c.TLS = "https://"+net.JoinHostPort(host, port), &tls.Config{InsecureSkipVerify: true}
	}
	return c, nil
}
