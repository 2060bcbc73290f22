// Package tls is the check that a server's certificates are valid and stay so.
package tls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/checks/internal/probe"
	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

const expiring = "CertificateExpiring"

type settings struct {
	Address string           `json:"address" required:"true" doc:"The server's host:port. The port defaults to 443."`
	MinDays int              `json:"min_days" doc:"How many days every certificate of the chain must have left."`
	TLS     tlsconf.Settings `json:"tls"`
}

// Type returns the check type.
func Type() plugins.CheckType {
	return plugins.NewCheckType(
		plugins.Info{Name: "tls", Doc: "Verifies a server's certificates and counts the days until one expires."},
		settings{MinDays: 14},
		func(s settings, _ plugins.Config) (plugins.Check, error) {
			address, addressErr := probe.Address("address", s.Address, "443")
			config, tlsErr := s.TLS.Config()
			if err := errors.Join(addressErr, probe.NotNegative("min_days", s.MinDays), tlsErr); err != nil {
				return nil, err
			}
			return &check{address: address, minDays: s.MinDays, dialer: tls.Dialer{Config: config}}, nil
		},
	)
}

type check struct {
	address string
	minDays int
	dialer  tls.Dialer
}

func (c *check) Check(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
	began := time.Now()
	conn, err := c.dialer.DialContext(ctx, "tcp", c.address)
	if err != nil {
		return probe.Unreachable(ctx, c.address, err, expiring)
	}
	defer conn.Close()
	first := firstToExpire(conn.(*tls.Conn).ConnectionState())
	left := time.Until(first.NotAfter)
	days := left.Hours() / 24
	when := fmt.Sprintf("expires in %.1f days", days)
	if left < 0 {
		when = "has expired"
	}
	result := plugins.Result{
		Output: fmt.Sprintf("%s: the certificate %q %s, at %s", c.address, nameOf(first), when, first.NotAfter.UTC().Format("2006-01-02 15:04 MST")),
		Measurements: []plugins.Measurement{
			probe.Latency(time.Since(began)),
			{Name: "expires_in_seconds", Value: left.Seconds()},
		},
	}
	if days < float64(c.minDays) {
		result.Findings = []plugins.Finding{{
			Name:        expiring,
			Summary:     result.Output,
			Description: fmt.Sprintf("It was issued by %q. Renew it, and have the server load the new one.", first.Issuer),
		}}
	}
	return result, nil
}

// firstToExpire returns the weakest link of the chain that lasts longest, since
// clients need only one: an old cross-signature beside a good chain harms nobody.
func firstToExpire(state tls.ConnectionState) *x509.Certificate {
	byExpiry := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	if len(state.VerifiedChains) == 0 {
		return slices.MinFunc(state.PeerCertificates, byExpiry)
	}
	var weakest []*x509.Certificate
	for _, chain := range state.VerifiedChains {
		weakest = append(weakest, slices.MinFunc(chain, byExpiry))
	}
	return slices.MaxFunc(weakest, byExpiry)
}

func nameOf(certificate *x509.Certificate) string {
	if certificate.Subject.CommonName == "" && len(certificate.DNSNames) > 0 {
		return certificate.DNSNames[0]
	}
	return certificate.Subject.String()
}
