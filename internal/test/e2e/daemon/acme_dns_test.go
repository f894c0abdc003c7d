package daemon_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/libdns/libdns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/daemon/dnsapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func byUpdates(k *testbed.Knot) string {
	return fmt.Sprintf(`dns: {provider: rfc2136, server: %q, key_name: lbctl, key: "${file:key}", resolvers: [%[1]q]}`, k.Address)
}

func TestACMEByDNS(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	ip, _, _ := net.SplitHostPort(s.Address)
	knot := testbed.StartKnot(t, map[string]string{
		"shop.test":      "",
		"alias.test":     "_acme-challenge CNAME proofs", // Pebble follows one only as far as the server does
		"fixed.test":     "_acme-challenge CNAME proofs.shop.test.",
		"fixed-web.test": "@ A " + ip,
	})
	p := testbed.StartPebble(t, testbed.PebbleOptions{DNS: knot.Address, Hosts: map[string]string{"port": s.Address}, Seconds: e2e.Quarter})
	roots := p.Roots(t)

	t.Log("A wrong key is named by the problem, by why and by doctor, and is in none of them.")
	const wrong = "d3Jvbmctd3Jvbmctd3Jvbmc="
	testbed.Write(t, s.Path("key"), wrong)
	s.Use(p, byUpdates(knot), "", "*.shop.test", "a.shop.test")
	s.Start()
	assert.Contains(t, s.AwaitProblem(lb.ProblemACMEFailing).Message, "rfc2136 could not add _acme-challenge.shop.test. to the zone shop.test.")
	assert.Contains(t, s.Run(0, "why", "https://a.shop.test/"), "see that rfc2136 can write to the zone of *.shop.test")
	assert.Regexp(t, "fault +acme.dns .*does not take the key", s.Run(1, "doctor"))
	assert.NotContains(t, s.Daemon.Output(), wrong)

	t.Log("With the right one, the wildcard serves its exact hosts too.")
	testbed.Write(t, s.Path("key"), testbed.KnotKey+"\n")
	wildcard := s.AwaitTrusted(roots, "a.shop.test", nil)
	assert.Equal(t, []string{"*.shop.test"}, wildcard.DNSNames)

	t.Log("A CNAME is followed, and a host in a zone that cannot be written is proved by HTTP.")
	s.Use(p, byUpdates(knot), "", "*.shop.test", "a.shop.test", "b.shop.test", "shop.test", "**.alias.test", "alias.test", "fixed-web.test")
	for _, host := range []string{"shop.test", "a.alias.test", "alias.test", "fixed-web.test"} {
		s.AwaitTrusted(roots, host, nil)
	}
	assert.True(t, wildcard.Equal(s.AwaitTrusted(roots, "b.shop.test", nil)))
	assert.Len(t, s.Status().ACME, 5)
	assert.Empty(t, s.Status().Problems)
	assert.Zero(t, knot.Values("_acme-challenge.shop.test")+knot.Values("proofs.alias.test"))
	delegated, err := dns01.Provider{Resolvers: []string{knot.Address}}.Locate(t.Context(), "*.fixed.test", "value")
	require.NoError(t, err)
	assert.Equal(t, []string{"shop.test.", "proofs.shop.test."}, []string{delegated.Zone, delegated.Name})
	assert.Regexp(t, "ok +acme.dns +rfc2136 can add and delete a record in shop.test.", s.Run(0, "doctor"))

	orders := p.Orders()
	s.Run(0, "reload")
	s.Daemon.Kill()
	s.Start()
	assert.True(t, wildcard.Equal(s.AwaitTrusted(roots, "b.shop.test", nil)))
	assert.Equal(t, orders, p.Orders())
}

func TestARecordThatACrashLeavesIsDeleted(t *testing.T) {
	t.Parallel()
	s := e2e.NewACMESite(t)
	knot := testbed.StartKnot(t, map[string]string{"shop.test": ""})
	p := testbed.StartPebble(t, testbed.PebbleOptions{DNS: knot.Address, Seconds: e2e.Quarter})
	testbed.Write(t, s.Path("calls"), "")
	testbed.Script(t, s.Path("txt"), `echo "$@" >>`+s.Path("calls")) // it writes no record, so the order waits
	provider := fmt.Sprintf("dns: {provider: command, command: [./txt, first], resolvers: [%q]}", knot.Address)
	calls := func() []string { return strings.Split(strings.TrimSpace(testbed.Read(t, s.Path("calls"))), "\n") }
	s.Use(p, provider, "", "*.shop.test")
	s.Start()
	testbed.Eventually(t, "the command has run", func() bool { return calls()[0] != "" })
	require.Regexp(t, `^first present _acme-challenge\.shop\.test\. [-\w]{43}$`, calls()[0])

	s.Daemon.Kill()
	s.Use(p, provider, "", "127.0.0.1") // the host is not even wanted any more
	s.Start()
	testbed.Eventually(t, "it has run again", func() bool { return len(calls()) > 1 })
	assert.Equal(t, []string{calls()[0], strings.Replace(calls()[0], "present", "cleanup", 1)}, calls())
}

// A slowClient is an embedder's provider, whose records show only once there are two to write.
type slowClient struct {
	lb.DNSClient
	first atomic.Pointer[[]libdns.Record]
	knot  *testbed.Knot
	most  atomic.Int64
}

func (c *slowClient) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	if c.first.CompareAndSwap(nil, &records) {
		return records, nil
	}
	added, err := c.DNSClient.AppendRecords(ctx, zone, append(*c.first.Load(), records...))
	c.most.Store(int64(c.knot.Values("_acme-challenge.shop.test")))
	return added, err
}

func TestAWildcardAndItsApexWaitForTheirRecordsSideBySide(t *testing.T) {
	t.Parallel()
	knot := testbed.StartKnot(t, map[string]string{"shop.test": ""})
	p := testbed.StartPebble(t, testbed.PebbleOptions{DNS: knot.Address, Seconds: e2e.Quarter})
	settings := config.DNS{Provider: config.RFC2136, Server: knot.Address, KeyName: testbed.KnotKeyName, Key: testbed.KnotKey}
	client := &slowClient{DNSClient: dnsapi.New(settings), knot: knot}
	b := testbed.Run(t, lb.Config{
		ACME:      lb.ACME{Directory: p.Directory, CAFile: p.CAFile, DNS: lb.DNSChallenge{Client: client, Resolvers: []string{knot.Address}}},
		Listeners: []lb.Listener{{Name: "secure", Bind: testbed.Address(), Protocol: lb.HTTPS, ACME: true}},
		Services:  []lb.Service{{Name: "shop", Routes: []lb.Route{{Host: "shop.test"}, {Host: "*.shop.test"}}}},
	})
	testbed.Eventually(t, "both have come", func() bool { return len(b.Status().Certificates) == 2 })
	assert.EqualValues(t, 2, client.most.Load())
	assert.Equal(t, 2, p.Orders(), "neither was tried before its record was there")
	assert.Zero(t, knot.Values("_acme-challenge.shop.test"))
}

func TestAFleetOrdersAWildcardOnce(t *testing.T) {
	t.Parallel()
	etcd := testbed.StartEtcd(t)
	knot := testbed.StartKnot(t, map[string]string{"shop.test": ""})
	p := testbed.StartPebble(t, testbed.PebbleOptions{DNS: knot.Address, Seconds: e2e.Quarter})
	join := func(name string) e2e.ACMESite {
		s := e2e.NewACMESite(t)
		testbed.Write(t, s.Path("key"), testbed.KnotKey)
		s.Use(p, byUpdates(knot), fmt.Sprintf("fleet: {name: edge, member: %s, etcd: [%q]}", name, etcd.URL), "a.own.test")
		s.Start()
		return s
	}
	one, two := join("one"), join("two")
	testbed.Eventually(t, "both have joined", func() bool { return e2e.AllAreLive(one.Status().Fleet, 2) })

	one.Apply(0, "team", "wild.yaml", "services: [{name: wild, routes: [{host: '*.shop.test'}, {host: a.shop.test}]}]")
	roots := p.Roots(t)
	wildcard := one.AwaitTrusted(roots, "a.shop.test", nil)
	assert.True(t, wildcard.Equal(two.AwaitTrusted(roots, "b.shop.test", nil)))
	assert.True(t, wildcard.Equal(join("three").AwaitTrusted(roots, "c.shop.test", nil)))
	assert.Equal(t, []int{1, 1}, []int{p.Accounts(), p.Orders()})
	assert.Zero(t, knot.Values("_acme-challenge.shop.test"))

	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()})
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	stored, err := client.Get(t.Context(), "/lbctl/", clientv3.WithPrefix())
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(stored.Kvs), "a.shop.test")
	assert.NotContains(t, fmt.Sprint(stored.Kvs), testbed.KnotKey, "the provider's key stays with each member")
}
