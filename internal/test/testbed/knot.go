package testbed

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// The key with which a [Knot]'s zones can be updated.
const (
	KnotKeyName = "lbctl"
	KnotKey     = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldC0y"
)

// Knot is a real authoritative DNS server.
type Knot struct {
	Address string
	t       testing.TB
}

// StartKnot serves some zones, each with its records as a zone file has them. One whose name begins with "fixed" takes no update.
func StartKnot(t testing.TB, zones map[string]string) *Knot {
	t.Helper()
	NeedIsolated(t, "knotd")
	dir, k := Dir(t), &Knot{Address: Address(), t: t}
	config := fmt.Sprintf(`
server:
  listen: %s
  rundir: %s
database:
  storage: %[2]s
key:
  - id: %s
    algorithm: hmac-sha256
    secret: %s
acl:
  - id: update
    key: %[3]s
    action: update
zone:
`, strings.Replace(k.Address, ":", "@", 1), dir, KnotKeyName, KnotKey)
	for zone, records := range zones {
		path := filepath.Join(dir, zone)
		Write(t, path, "$TTL 60\n@ SOA ns hostmaster 1 60 60 60 1\n@ NS ns\nns A 127.0.0.1\n"+records+"\n")
		config += fmt.Sprintf("  - domain: %s\n    file: %s\n", zone, path)
		if !strings.HasPrefix(zone, "fixed") {
			config += "    acl: update\n"
		}
	}
	Write(t, filepath.Join(dir, "knot.conf"), config)
	StartServer(t, func() bool {
		for zone := range zones {
			if len(k.ask(zone, dns.TypeSOA)) == 0 {
				return false
			}
		}
		return true
	}, "knotd", "--config", filepath.Join(dir, "knot.conf"))
	return k
}

func (k *Knot) ask(name string, kind uint16) []dns.RR {
	reply, err := dns.ExchangeContext(k.t.Context(), new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), k.Address)
	if err != nil {
		return nil
	}
	return reply.Answer
}

// Values counts the TXT records of a name.
func (k *Knot) Values(name string) int { return len(k.ask(name, dns.TypeTXT)) }
