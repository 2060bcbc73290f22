package dns

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

// serve starts a name server on one port for UDP and TCP.
func serve(t *testing.T) string {
	zone := []string{
		"shop.test. A 192.0.2.1", "shop.test. A 192.0.2.2", "shop.test. AAAA 2001:db8::1", "shop.test. MX 10 Mail.shop.test.",
		`shop.test. TXT "v=spf1 " "\"all\""`, "www.test. CNAME shop.test.", "1.2.0.192.in-addr.arpa. PTR shop.test.",
	}
	for i := range 100 {
		zone = append(zone, fmt.Sprintf("big.test. A 192.0.2.%d", i))
	}
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		asked, reply := question.Question[0], new(dns.Msg).SetRcode(question, dns.RcodeNameError)
		for _, line := range zone {
			if record, _ := dns.NewRR(line); record.Header().Name == asked.Name {
				reply.Rcode = dns.RcodeSuccess
				if kind := record.Header().Rrtype; kind == asked.Qtype || kind == dns.TypeCNAME {
					reply.Answer = append(reply.Answer, record)
				}
			}
		}
		if w.LocalAddr().Network() == "udp" {
			reply.Truncate(dns.MinMsgSize)
		}
		if asked.Name != "silent.test." {
			_ = w.WriteMsg(reply)
		}
	})
	udp, tcp := listen(t)
	for _, server := range []*dns.Server{{PacketConn: udp, Handler: handler}, {Listener: tcp, Handler: handler}} {
		started := make(chan struct{})
		server.NotifyStartedFunc = func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { assert.NoError(t, server.Shutdown()) })
	}
	return tcp.Addr().String()
}

func listen(t *testing.T) (net.PacketConn, net.Listener) {
	for {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		if udp, err := net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			return udp, tcp
		}
		tcp.Close()
	}
}

func TestAnswers(t *testing.T) {
	server := serve(t)
	plugintest.ConformCheck(t, Type(), with{"name": "shop.test", "server": server})
	for _, c := range []struct{ name, record, expect, problem string }{
		{"shop.test", "A", "192.0.2.2", ""},
		{"shop.test.", "AAAA", "2001:DB8:0::1", ""},
		{"shop.test", "MX", "10  mail.shop.test", ""},
		{"shop.test", "TXT", `v=spf1 "all"`, ""},
		{"www.test", "CNAME", "shop.test.", ""},
		{"192.0.2.1", "PTR", "shop.test", ""},
		{"big.test", "A", "192.0.2.99", ""},
		{"shop.test", "A", "192.0.2.3", `the answer ["192.0.2.1" "192.0.2.2"] lacks ["192.0.2.3"]`},
		{"www.test", "A", "192.0.2.1", "the name has no such record"},
		{"gone.test", "A", "192.0.2.1", "the answer is NXDOMAIN"},
	} {
		result := checktest.Look(t, Type(), with{"name": c.name, "record": c.record, "expect": []string{c.expect}, "server": server})
		_, problem, _ := strings.Cut(checktest.Summary(t, result), server+": ")
		assert.Equal(t, c.problem, problem, c)
	}
	silent := checktest.Within(t, 100*time.Millisecond, Type(), with{"name": "silent.test", "server": server})
	assert.Equal(t, "A silent.test at "+server+": no answer in time", checktest.Summary(t, silent))
}

func TestBadSettings(t *testing.T) {
	checktest.Refuses(t, Type(), "name", with{"name": "https://shop.test"})
	checktest.Refuses(t, Type(), "name", with{"name": "shop..test"})
	checktest.Refuses(t, Type(), "server", with{"name": "shop.test", "server": "udp://ns"})
	checktest.Refuses(t, Type(), "expect.0", with{"name": "shop.test", "expect": []string{"2001:db8::1"}})
}
