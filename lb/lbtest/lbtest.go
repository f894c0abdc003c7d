// Package lbtest runs an [lb.Controller] on an HAProxy in memory, for the unit tests of programs that embed one.
//
// It is the real Controller: only HAProxy and the disk are replaced. It needs no
// binary and opens no port, and also runs inside [testing/synctest.Test]. No
// request is really sent, so TLS and snippets have no effect, and ACME orders nothing.
// [Balancer.Do] applies the rules. The methods that take a URL only route a GET with no headers.
//
// A Balancer is safe for concurrent use, but methods that can fail the test belong on its goroutine.
package lbtest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// patience bounds every wait. A forced reload may wait fourteen seconds for an endpoint that is full.
const patience = 20 * time.Second

// Balancer is a running Controller, and the means to see what its HAProxy would do.
type Balancer struct {
	*lb.Controller
	t       testing.TB
	haproxy *fake.HAProxy
	sick    sync.Map // of netip.AddrPort
	// listeners has the names of those in the first config, in its order.
	listeners []string

	verifier atomic.Pointer[http.Handler]
	mu       sync.Mutex
	// counts has what each rate limit has counted for each client.
	counts map[string]count
}

// New runs a Controller until the test ends. With no Listeners it has one named
// "web", on port 80. The intervals default to a few milliseconds, and StateDir and HAProxy's paths are ignored.
func New(t testing.TB, config lb.Config) *Balancer {
	t.Helper()
	if len(config.Listeners) == 0 {
		config.Listeners = []lb.Listener{{Name: "web", Bind: "80"}}
	}
	config.StateDir = "/lbtest"
	config.HAProxy = lb.HAProxy{KeepRunning: true, MaxOldWorkers: config.HAProxy.MaxOldWorkers}
	config.ReloadInterval = cmp.Or(config.ReloadInterval, time.Millisecond)
	config.AuditInterval = cmp.Or(config.AuditInterval, 5*time.Millisecond)

	b := &Balancer{t: t, counts: map[string]count{}}
	for _, l := range config.Listeners {
		b.listeners = append(b.listeners, l.Name)
	}
	b.haproxy = fake.New(config.StateDir, b.passes)
	b.haproxy.FirstCheck = 0
	var err error
	if b.Controller, err = lb.NewOn(store.Options{Host: b.haproxy, InMemory: true}, config); err != nil {
		t.Fatalf("lbtest: %v", err)
	}

	stopped := make(chan error, 1)
	go func() { stopped <- b.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Errorf("lbtest: %v", err)
		}
	})
	b.Settle()
	return b
}

func (b *Balancer) passes(address netip.AddrPort) bool {
	_, sick := b.sick.Load(address)
	return !sick
}

// Settle waits until HAProxy has every change so far, and has made the reloads that
// they need or force. Where, Hold and Reloads do that first. It cannot know of
// a change that a Source has yet to report: for that, use [Balancer.Await].
func (b *Balancer) Settle() {
	b.t.Helper()
	if !eventually(b.isSettled) {
		b.t.Fatalf("lbtest: it did not settle: %+v", b.Status())
	}
}

func (b *Balancer) isSettled() bool {
	status := b.Status()
	ctx, cancel := context.WithTimeout(b.t.Context(), 10*time.Millisecond)
	defer cancel()
	_ = b.Wait(ctx, status.Revision) // a rejection is as settled as a success
	if ctx.Err() != nil {
		return false
	}
	b.haproxy.CheckNow()
	if slices.ContainsFunc(status.Services, b.lagsBehindChecks) {
		return false
	}
	now := b.Status()
	reloaded := now.HAProxy.PendingReload == "" && now.HAProxy.Reloads == b.haproxy.Counts().Loads-1
	return reloaded && now.Revision == status.Revision
}

// lagsBehindChecks reports whether the Controller has yet to see what the checks found in a service.
func (b *Balancer) lagsBehindChecks(s lb.ServiceStatus) bool {
	serving := b.haproxy.Serving(s.Name)
	for _, e := range s.Endpoints {
		address, err := netip.ParseAddrPort(e.Address)
		if err == nil && (e.State == lb.Serving) != slices.Contains(serving, address.String()) && !sharesAddress(s, e) {
			return true
		}
	}
	return false
}

func sharesAddress(s lb.ServiceStatus, e lb.EndpointStatus) bool {
	return slices.ContainsFunc(s.Endpoints, func(other lb.EndpointStatus) bool {
		return other != e && other.Address == e.Address
	})
}

// eventually reports whether a condition came to hold in time.
func eventually(holds func() bool) bool {
	deadline := time.Now().Add(patience)
	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(200 * time.Microsecond)
	}
	return true
}

// services returns the services that a URL leads to, by the config and the maps that HAProxy has been given.
func (b *Balancer) services(url string) []string {
	b.t.Helper()
	b.Settle()
	u, err := route.ParseURL(url)
	if err != nil {
		b.t.Fatalf("lbtest: %v", err)
	}

	// Of two listeners that fit a URL equally well, the config's first takes it.
	frontends := b.haproxy.Frontends()
	slices.SortStableFunc(frontends, func(x, y fake.Frontend) int { return b.place(x.Name) - b.place(y.Name) })
	var listeners route.Listeners
	for _, f := range frontends {
		listeners = append(listeners, route.Listener{Name: f.Name, Protocol: f.Protocol, Bind: f.Bind.String()})
	}
	taker, err := listeners.Taking(u)
	if err != nil {
		return nil
	}
	request := rules.Request{Method: "GET", Path: route.SentPath(u), Query: u.RawQuery}
	i := slices.IndexFunc(listeners, func(l route.Listener) bool { return l.Name == taker.Name })
	return b.haproxy.Route(frontends[i], u.Hostname(), request)
}

// place returns a listener's in the first config. One that was added since comes last.
func (b *Balancer) place(listener string) int {
	if i := slices.Index(b.listeners, listener); i >= 0 {
		return i
	}
	return len(b.listeners)
}

// Where returns, in order, every address that a new client's request for a URL
// could go to. It is empty if the answer would be 404 or 503.
func (b *Balancer) Where(url string) (addresses []string) {
	b.t.Helper()
	for _, service := range b.services(url) {
		addresses = append(addresses, b.haproxy.Serving(service)...)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Await waits until [Balancer.Where] gives just those addresses, and fails the test if it never does.
func (b *Balancer) Await(url string, addresses ...string) {
	b.t.Helper()
	want := slices.Sorted(slices.Values(addresses))
	if !eventually(func() bool { return slices.Equal(b.Where(url), want) }) {
		b.t.Fatalf("lbtest: %s goes to %v, and not to %v%s", url, b.Where(url), want, b.troubles())
	}
}

// troubles has a line for each thing that may keep a change from showing.
func (b *Balancer) troubles() (lines string) {
	status := b.Status()
	for _, p := range status.Problems {
		lines += fmt.Sprintf("\n%s %s: %s", p.Kind, p.Subject, p.Message)
	}
	for _, s := range status.Sources {
		if !s.GraceUntil.IsZero() {
			lines += fmt.Sprintf("\n%s is back with half its entries or fewer, so removals wait for its EmptyGrace", s.Name)
		}
	}
	return lines
}

// Hold leaves a request in flight on each endpoint that a URL could go to, until finish is called. A drain waits for it.
func (b *Balancer) Hold(url string) (finish func()) {
	b.t.Helper()
	var ends []func()
	for _, service := range b.services(url) {
		ends = append(ends, b.haproxy.Open(service))
	}
	return func() {
		for _, end := range ends {
			end()
		}
	}
}

// SetHealthy decides whether the health checks of an "IP:port" pass, as at first they all do.
func (b *Balancer) SetHealthy(address string, healthy bool) {
	b.t.Helper()
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		b.t.Fatalf("lbtest: %v", err)
	}
	if healthy {
		b.sick.Delete(parsed)
	} else {
		b.sick.Store(parsed, true)
	}
}

// Reloads counts the reloads so far.
func (b *Balancer) Reloads() int {
	b.t.Helper()
	b.Settle()
	return b.haproxy.Counts().Loads - 1
}
