package daemon_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestACME(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	const key = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldC0x"
	p := testbed.StartPebble(t, testbed.PebbleOptions{
		Hosts: map[string]string{"shop.test": s.Address, "later.test": s.Address}, Seconds: e2e.Quarter, Keys: map[string]string{"ops": key},
	})
	roots := p.Roots(t)
	hosts := []string{"astray.test", "shop.test", "a.own.test", "*.shop.test", "127.0.0.1"}

	t.Log("Without the binding that the authority requires, there is a problem and no order.")
	s.Use(p, "", "", hosts...)
	s.Start()
	assert.Contains(t, s.AwaitProblem(lb.ProblemACMEFailing).Message, "externalAccountRequired")
	s.Daemon.Kill()
	s.Use(p, "eab: {key_id: ops, hmac_key: "+key+"}", "", hosts...)
	s.Start()
	worker := s.Worker()

	t.Log("A host that fails is named, and holds up no other.")
	first := s.AwaitTrusted(roots, "shop.test", nil)
	failing := s.AwaitProblem(lb.ProblemACMEFailing)
	assert.Equal(t, "astray.test", failing.Subject)
	assert.Regexp(t, "the authority says: .*astray.test.*the next try is at", failing.Message)
	assert.Contains(t, s.Run(0, "why", "https://astray.test/"), "see that astray.test leads here on port 80")
	assert.Equal(t, "308", s.Who("a.own.test", "/"))
	assert.Equal(t, "401", s.Who("a.own.test", "/.well-known/acme-challenge/token"), "a host that is not being ordered answers no challenge")

	t.Log("A host that comes later gets one with no reload.")
	s.Daemon.Kill()
	s.Use(p, "eab: {key_id: ops, hmac_key: "+key+"}", "", hosts[1:]...)
	s.Start()
	orders := p.Orders()
	later := "services: [{name: later, routes: [{host: later.test}], basic_auth: {users: [%q]}, respond: {body: later}}]"
	s.Apply(0, "team", "later.yaml", fmt.Sprintf(later, e2e.SHAUser))
	s.AwaitTrusted(roots, "later.test", nil)
	assert.Equal(t, []int{1, orders + 1}, []int{p.Accounts(), p.Orders()}, "the restart ordered nothing")
	assert.True(t, first.Equal(s.AwaitTrusted(roots, "shop.test", nil)))
	assert.Empty(t, s.Status().Problems)

	t.Log("The authority's advice brings a renewal forward.")
	advice := fmt.Sprintf(`{"suggestedWindow": {"start": %q, "end": %q}}`,
		time.Now().Add(-time.Hour).Format(time.RFC3339), time.Now().Add(-time.Minute).Format(time.RFC3339))
	body, err := json.Marshal(map[string]string{
		"Certificate": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: first.Raw})), "ARIResponse": advice,
	})
	require.NoError(t, err)
	status, answer := testbed.Fetch(t, p.Client, http.MethodPost, p.Management+"/set-renewal-info/", string(body))
	require.Equal(t, http.StatusOK, status, answer)
	s.Daemon.Kill()
	s.Start()
	s.AwaitTrusted(roots, "shop.test", first)
	assert.Equal(t, worker, s.Worker())
	assert.NotContains(t, s.Daemon.Output()+s.Run(0, "status", "--json"), "PRIVATE KEY")
}

func TestACMEInAFleet(t *testing.T) {
	t.Parallel()
	etcd := testbed.StartEtcd(t)
	one, two := e2e.NewACMESite(t), e2e.NewACMESite(t)
	_, port, _ := net.SplitHostPort(one.Address)
	two.Address = net.JoinHostPort(testbed.IP(), port)
	p := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"a.test": one.Address, "b.test": two.Address}, Seconds: e2e.Quarter})
	roots := p.Roots(t)
	join := func(s e2e.ACMESite, name string, hosts ...string) {
		s.Use(p, "", fmt.Sprintf("fleet: {name: edge, member: %s, etcd: [%q]}", name, etcd.URL), hosts...)
		s.Start()
	}

	t.Log("Only the second member has a.test, and the authority reaches only the first for it.")
	join(one, "one", "a.own.test")
	testbed.Eventually(t, "the first has joined", func() bool { return len(one.Status().Fleet.Members) == 1 })
	join(two, "two", "a.test")
	assert.True(t, two.AwaitTrusted(roots, "a.test", nil).Equal(one.AwaitTrusted(roots, "a.test", nil)))

	t.Log("Of two members that want a host, one orders. A third that joins orders nothing.")
	testbed.Write(t, one.Path("b.yaml"), "services: [{name: b, routes: [{host: b.test}]}]")
	one.Run(0, "apply", "-f", "b.yaml", "--owner", "team")
	leaf := one.AwaitTrusted(roots, "b.test", nil)
	three := e2e.NewACMESite(t)
	join(three, "three", "a.test")
	assert.True(t, leaf.Equal(two.AwaitTrusted(roots, "b.test", nil)))
	assert.True(t, leaf.Equal(three.AwaitTrusted(roots, "b.test", nil)))
	assert.Equal(t, []int{1, 2}, []int{p.Accounts(), p.Orders()})
}

func TestACMERenewsBeforeTheEnd(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	p := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"shop.test": s.Address}, Seconds: 18})
	roots := p.Roots(t)
	s.Use(p, "", "", "shop.test")
	s.Start()
	first := s.AwaitTrusted(roots, "shop.test", nil)

	// With advice that cannot be read, a restart has only the dates to go by.
	body, err := json.Marshal(map[string]string{
		"Certificate": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: first.Raw})), "ARIResponse": "{}",
	})
	require.NoError(t, err)
	testbed.Fetch(t, p.Client, http.MethodPost, p.Management+"/set-renewal-info/", string(body))
	s.Daemon.Kill()
	s.Start()
	second := s.AwaitTrusted(roots, "shop.test", first)
	assert.GreaterOrEqual(t, second.NotBefore.Sub(first.NotBefore), 11*time.Second)
}

func TestACMETakesOverBeforeAHostsOwnCertificateEnds(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	p := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"a.own.test": s.Address}, Seconds: e2e.Quarter})
	s.Use(p, "", "", "a.own.test")
	const day = 24 * time.Hour
	testbed.Write(t, s.Path("own.pem"), testbed.CertSpec{Hosts: []string{"a.own.test"}, Begins: -300 * day, Ends: 20 * day}.Issue(t).PEM())
	s.Start()
	s.AwaitTrusted(p.Roots(t), "a.own.test", nil)
}

func TestAReloadBringsTheNextTryForward(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	p := testbed.StartPebble(t, testbed.PebbleOptions{Hosts: map[string]string{"shop.test": s.Address}, Seconds: e2e.Quarter})
	s.Use(p, "", "", "astray.test")
	s.Start()
	for orders := 1; orders <= 5; orders++ { // the third would be after minutes, and the fifth after an hour
		testbed.Eventually(t, "it has tried again", func() bool {
			s.Run(0, "reload")
			return p.Orders() >= orders
		})
	}
}
