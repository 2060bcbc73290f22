// Package dns is the check that a name resolves, and to the expected values.
package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/belfry-alerts/belfry/checks/internal/probe"
	"github.com/belfry-alerts/belfry/plugins"
)

type settings struct {
	Name   string   `json:"name" required:"true" doc:"The full name to look up, or an address for PTR."`
	Record string   `json:"record" enum:"A,AAAA,CAA,CNAME,MX,NS,PTR,SOA,SRV,TXT" doc:"The type of record."`
	Server string   `json:"server" doc:"The host:port to ask. Default: the servers in /etc/resolv.conf."`
	Expect []string `json:"expect" doc:"Values that must all be in the answer."`
}

// Type returns the check type.
func Type() plugins.CheckType {
	return plugins.NewCheckType(
		plugins.Info{Name: "dns", Doc: "Looks up a name and compares the answer."},
		settings{Record: "A"},
		newCheck,
	)
}

type check struct {
	name   string
	record uint16
	server string
	expect []string
}

func newCheck(s settings, _ plugins.Config) (plugins.Check, error) {
	c := &check{name: dns.Fqdn(strings.TrimSpace(s.Name)), record: dns.StringToType[strings.ToUpper(s.Record)]}
	var errs []error
	if reverse, err := dns.ReverseAddr(s.Name); err == nil && c.record == dns.TypePTR {
		c.name = reverse
	}
	if _, ok := dns.IsDomainName(c.name); !ok || s.Name == "" || strings.ContainsAny(c.name, "/:@ ") {
		errs = append(errs, plugins.BadSetting("name", "must be a domain name, with no scheme, port or path"))
	}
	if s.Server != "" {
		server, err := probe.Address("server", s.Server, "53")
		c.server, errs = server, append(errs, err)
	}
	for i, value := range s.Expect {
		if c.record == dns.TypeA || c.record == dns.TypeAAAA {
			if address, err := netip.ParseAddr(value); err != nil || address.Is4() != (c.record == dns.TypeA) {
				errs = append(errs, plugins.BadSetting("expect."+strconv.Itoa(i), "%.60q cannot be the value of an %s record", value, s.Record))
			}
		}
		c.expect = append(c.expect, c.normal(value))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *check) Check(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
	servers, err := c.servers()
	if err != nil {
		return plugins.Result{}, err
	}
	began := time.Now()
	reply, server, err := ask(ctx, new(dns.Msg).SetQuestion(c.name, c.record), servers)
	target := fmt.Sprintf("%s %s at %s", dns.TypeToString[c.record], strings.TrimSuffix(c.name, "."), server)
	if err != nil {
		return probe.Unreachable(ctx, target, err)
	}
	result := c.judge(target, reply)
	result.Measurements = []plugins.Measurement{probe.Latency(time.Since(began))}
	return result, nil
}

func (c *check) servers() ([]string, error) {
	if c.server != "" {
		return []string{c.server}, nil
	}
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(config.Servers) == 0 {
		return nil, errors.Join(errors.New("/etc/resolv.conf names no server: set `server`"), err)
	}
	for i, host := range config.Servers {
		config.Servers[i] = net.JoinHostPort(host, config.Port)
	}
	return config.Servers, nil
}

// ask tries each server in turn, three times over since datagrams get lost.
func ask(ctx context.Context, question *dns.Msg, servers []string) (reply *dns.Msg, server string, err error) {
	for _, server = range slices.Repeat(servers, 3) {
		if reply, err = exchange(ctx, "udp", question, server); reply != nil && reply.Truncated {
			reply, err = exchange(ctx, "tcp", question, server)
		}
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return reply, server, err
}

func exchange(ctx context.Context, network string, question *dns.Msg, server string) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: 3 * time.Second}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply, _, err := client.ExchangeWithConnContext(ctx, question, conn)
	return reply, err
}

func (c *check) judge(target string, reply *dns.Msg) plugins.Result {
	if reply.Rcode != dns.RcodeSuccess {
		return probe.Failed("%s: the answer is %s", target, dns.RcodeToString[reply.Rcode])
	}
	var values []string
	for _, record := range reply.Answer {
		if text, ok := record.(*dns.TXT); ok && c.record == dns.TypeTXT {
			values = append(values, unescape(strings.Join(text.Txt, "")))
		} else if record.Header().Rrtype == c.record {
			values = append(values, c.normal(strings.TrimPrefix(record.String(), record.Header().String())))
		}
	}
	slices.Sort(values)
	if len(values) == 0 {
		return probe.Failed("%s: the name has no such record", target)
	}
	missing := slices.DeleteFunc(slices.Clone(c.expect), func(value string) bool { return slices.Contains(values, value) })
	if len(missing) > 0 {
		return probe.Failed("%s: the answer %.200q lacks %q", target, values, missing)
	}
	return plugins.Result{Output: target + ": " + strings.Join(values, ", ")}
}

// unescape undoes the backslashes that the library puts before quotes and backslashes.
func unescape(text string) string { return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(text) }

// normal gives the one spelling of a value that can be written in several.
func (c *check) normal(value string) string {
	if c.record == dns.TypeTXT {
		return value
	}
	if address, err := netip.ParseAddr(value); err == nil {
		return address.String()
	}
	return strings.TrimSuffix(strings.ToLower(strings.Join(strings.Fields(value), " ")), ".")
}
