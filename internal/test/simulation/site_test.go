package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

// This file has the simulation's routes, rules, splits, certificates and listeners.

// A siteVersion is one version of what the owner "sites" wants.
type siteVersion struct {
	exists bool
	// routes all take the same requests.
	routes []lb.Route
	// host is the server name that its certificate is served for, if it has one.
	host string
}

var (
	insider, outsider = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.9.0.1")
	sitePEM           = certs.Placeholder([]byte("site")).PEM
)

func (w *world) randomSite() siteVersion {
	s := siteVersion{exists: w.random.IntN(6) > 0, host: []string{"", "a.test", "b.test"}[w.random.IntN(3)]}
	for range 1 + w.random.IntN(2) {
		r := lb.Route{Listener: []string{"", "web"}[w.random.IntN(2)], Host: []string{"site", "SITE."}[w.random.IntN(2)]}
		if w.random.IntN(2) == 0 {
			r.Allow = []string{"10.0.0.0/24"}
		}
		if w.random.IntN(3) == 0 {
			r.Split = []lb.Share{{Service: "site", Weight: 1}, {Service: "plain", Weight: 1 + w.random.IntN(2)}}
		}
		s.routes = append(s.routes, r)
	}
	return s
}

func (s siteVersion) snapshot() (snapshot lb.Snapshot) {
	if s.exists {
		snapshot.Services = []lb.Service{{Name: "site", Routes: s.routes}}
	}
	if s.host != "" {
		snapshot.Certificates = []lb.Certificate{{Name: "site", PEM: sitePEM, Hosts: []string{s.host}}}
	}
	return snapshot
}

// reach returns the backends that a client's requests should get to, on the listener "web".
func (s siteVersion) reach(client netip.Addr) []string {
	restricted := slices.ContainsFunc(s.routes, func(r lb.Route) bool { return r.Allow != nil })
	switch {
	case !s.exists || restricted && client == outsider:
		return nil
	case slices.ContainsFunc(s.routes, func(r lb.Route) bool { return r.Split != nil }):
		return []string{"plain", "site"}
	default:
		return []string{"site"}
	}
}

// changeSite repeats a new version until it is acknowledged, with someone else's changes in between.
func (w *world) changeSite() {
	was := w.site
	w.site = w.randomSite()
	if !w.disturbed {
		defer w.watchSite(was, w.site)()
	}
	w.tell("the site is %+v", w.site)
	w.haproxy.FailReloads(w.random.IntN(3))
	tries := 0
	w.insist(func() (lb.Revision, error) {
		tries++
		if tries > 1 {
			_, _ = w.c.ApplyContext(w.t.Context(), lb.Event{Type: lb.Hold, Node: "empty"}, lb.Event{Type: lb.Release, Node: "empty"})
		}
		return w.sink("sites").ReplaceContext(w.t.Context(), w.site.snapshot())
	})
	if !w.disturbed {
		w.verifySite("when it was acknowledged")
	}
}

// watchSite holds that, after each command, a client reaches what it does in one of two versions, until stop is called.
func (w *world) watchSite(was, is siteVersion) (stop func()) {
	watch := func() {
		for _, client := range []netip.Addr{insider, outsider} {
			reached := w.haproxy.Reach(worker.MapPath("/sim", "web"), "site//?", client)
			either := [][]string{was.reach(client), is.reach(client)}
			assert.Contains(w.t, either, reached, "who reaches the site, in mid-change")
		}
	}
	w.locked(func() { w.watch = watch })
	return func() { w.locked(func() { w.watch = nil }) }
}

func (w *world) verifySite(when string) {
	global := render.Global{Dir: w.config.StateDir}
	for _, client := range []netip.Addr{insider, outsider} {
		require.Equal(w.t, w.site.reach(client), w.haproxy.Reach(worker.MapPath(global.Dir, "web"), "site//?", client), "who reaches the site, %s", when)
	}
	hosts := slices.DeleteFunc([]string{w.site.host}, func(host string) bool { return host == "" })
	require.ElementsMatch(w.t, hosts, w.haproxy.Hosts(worker.CertificateList(global.Dir, "secure")), "the certificates, %s", when)
}

// moveListener keeps the port, and picks an address on which someone else may have it.
func (w *world) moveListener() {
	address := netip.MustParseAddrPort(fmt.Sprintf("127.0.0.%d:80", 1+w.random.IntN(3)))
	w.revive()
	if w.random.IntN(2) == 0 && !w.wanted.Has(address) && w.c.Ready() && !w.disturbed {
		w.haproxy.Take(address)
	}
	w.wanted.Add(address)
	w.tell("the listener moves to %s", address)
	w.config.Listeners = slices.Clone(w.config.Listeners)
	w.config.Listeners[0].Bind = address.String()
	config := w.config
	config.Sources = []lb.Source{platform{w.life}}
	revision, err := w.c.ConfigureContext(w.t.Context(), config)
	if !errors.Is(err, lb.ErrClosed) { // or the next process begins with it
		require.NoError(w.t, err)
		ctx, cancel := context.WithTimeout(w.life.ctx, 3*time.Second)
		defer cancel()
		_ = w.c.Wait(ctx, revision)
	}
}
