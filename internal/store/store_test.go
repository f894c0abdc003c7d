package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// idle is a Controller that has a store and no HAProxy.
type idle struct {
	*lb.Controller
	Store  *store.Store
	t      *testing.T
	config lb.Config
}

func newIdle(t *testing.T) idle {
	config := lb.Config{
		StateDir:  "/run/lbctl",
		Listeners: []lb.Listener{{Name: "web", Bind: "127.0.0.1:8080"}},
		Services:  []lb.Service{{Name: "shop", Endpoints: []lb.Endpoint{{ID: "fixed", Address: "127.0.0.1:9000"}}}},
	}
	noSuchHost := func(context.Context, string, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
	c, err := lb.NewOn(store.Options{Lookup: noSuchHost}, config)
	require.NoError(t, err)
	return idle{Controller: c, Store: lb.StoreOf(c), t: t, config: config}
}

// do applies events written as "type id [run]", each in a revision of its own.
func (c idle) do(lines ...string) (revision lb.Revision) {
	for _, line := range lines {
		words := append(strings.Fields(line), "")
		ev := lb.Event{Type: lb.EventType(words[0]), Service: "shop", ID: words[1], Run: words[2]}
		if ev.Type == lb.Add {
			ev.Address = "127.0.0.1:9001"
		}
		var err error
		revision, err = c.ApplyContext(c.t.Context(), ev)
		require.NoError(c.t, err, line)
	}
	return revision
}

func (c idle) replace(owner string, services ...lb.Service) lb.Revision {
	revision, err := c.Owner(owner).ReplaceContext(c.t.Context(), lb.Snapshot{Services: services})
	require.NoError(c.t, err)
	return revision
}

func (c idle) endpoint(id string) lb.EndpointStatus {
	found, err := c.Endpoints(lb.Selector{Service: "shop", ID: id})
	require.NoError(c.t, err)
	return found[0]
}

func TestLifecycle(t *testing.T) {
	for events, want := range map[string]struct {
		state      lb.State
		generation uint64
	}{
		"add a":                                            {lb.Starting, 1},
		"add a, add a, start a":                            {lb.Starting, 1},
		"add a r1, add a r1, add a":                        {lb.Starting, 1},
		"add a, drain a":                                   {lb.Draining, 1},
		"add a, drain a, stop a":                           {lb.Stopped, 1},
		"add a, stop a, drain a":                           {lb.Stopped, 1},
		"add a, drain a, add a":                            {lb.Starting, 2},
		"add a, stop a, start a, start a":                  {lb.Starting, 2},
		"add a, remove a, remove a, stop a, add a":         {lb.Starting, 2},
		"add a r1, start a r2":                             {lb.Starting, 2},
		"add a r1, add a r2, drain a r1":                   {lb.Starting, 2},
		"add a r1, add a r2, stop a r1":                    {lb.Starting, 2},
		"add a r1, add a r2, remove a r1":                  {lb.Starting, 2},
		"add a r1, add a r2, stop a r2":                    {lb.Stopped, 2},
		"add a, stop a, hold a, start a, add a r9, stop a": {lb.Held, 3},
		"add a, hold a, release a, release a":              {lb.Starting, 1},
		"add a, hold a, stop a, release a":                 {lb.Stopped, 1},
		"add a, drain a, hold a, release a":                {lb.Starting, 1},
	} {
		t.Run(events, func(t *testing.T) {
			c := newIdle(t)
			c.do(strings.Split(events, ", ")...)
			assert.Equal(t, want.state, c.endpoint("a").State)
			assert.Equal(t, want.generation, c.endpoint("a").Generation)
			assert.Equal(t, want.generation > 1, c.Status().HAProxy.PendingReload != "")
		})
	}
}

func TestWhatChangesNothingRaisesNoRevision(t *testing.T) {
	c := newIdle(t)
	revision := c.do("add a r2", "stop fixed")
	assert.Equal(t, revision, c.do("add a", "add a r2", "start a", "drain a r1", "stop fixed", "release a"))
	again, err := c.ConfigureContext(t.Context(), c.config)
	require.NoError(t, err)
	assert.Equal(t, revision, again)
	assert.Equal(t, lb.Stopped, c.endpoint("fixed").State, "reading the config again undoes no stop")
}

func TestAnAddLongAfterARemovalIsNoReadd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newIdle(t)
		c.do("add a", "add b", "remove a", "remove b")
		expireAfter := func(d time.Duration) {
			time.Sleep(d)
			require.NoError(t, c.Store.Expire())
		}
		expireAfter(time.Minute - 1)
		c.do("add a")
		expireAfter(1)
		c.do("add b")
		assert.Equal(t, "shop/a was re-added", c.Status().HAProxy.PendingReload)
	})
}

func TestASourcesPhaseActsOnlyWhenItChanges(t *testing.T) {
	c := newIdle(t)
	say := func(phase lb.Phase, run string) lb.EndpointStatus {
		c.replace("docker", lb.Service{Name: "shop", Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:9001", Phase: phase, Run: run}}})
		return c.endpoint("a")
	}
	say(lb.PhaseRunning, "r1")
	c.do("drain a")
	assert.Equal(t, lb.Draining, say(lb.PhaseRunning, "r1").State)
	assert.Equal(t, lb.Stopped, say(lb.PhaseStopped, "r1").State)
	assert.Equal(t, uint64(2), say(lb.PhaseRunning, "r2").Generation)
	c.do("start a r3")
	assert.Equal(t, uint64(3), say(lb.PhaseRunning, "r2").Generation, "the source has not caught up yet")
	assert.Equal(t, uint64(3), say(lb.PhaseRunning, "r3").Generation, "and now it has")
	assert.Equal(t, lb.Draining, say(lb.PhaseDraining, "r3").State)
	assert.Equal(t, uint64(4), say(lb.PhaseRunning, "r3").Generation)
}

func TestBadEventsGetClearErrorsAndChangeNothing(t *testing.T) {
	c := newIdle(t)
	c.replace("one", lb.Service{Name: "shop", Endpoints: []lb.Endpoint{{ID: "twin", Address: "127.0.0.1:1"}}})
	c.replace("two", lb.Service{Name: "shop", Endpoints: []lb.Endpoint{{ID: "twin", Address: "127.0.0.1:2"}}})
	before := c.Status()
	add := func(id, address string) lb.Event {
		return lb.Event{Type: lb.Add, Service: "shop", ID: id, Address: address}
	}
	for _, tc := range []struct {
		event lb.Event
		kind  error
		text  string
	}{
		{add("a b", "127.0.0.1:1"), lb.ErrInvalid, `id: "a b" contains ' '`},
		{add("a\nset server", "127.0.0.1:1"), lb.ErrInvalid, "cannot be printed"},
		{add("-a", "127.0.0.1:1"), lb.ErrInvalid, "must begin with a letter or a digit"},
		{add("a", ""), lb.ErrInvalid, "address: is required"},
		{add("a", "127.0.0.1"), lb.ErrInvalid, "must be host:port"},
		{add("a", "127.0.0.1:0"), lb.ErrInvalid, "from 1 to 65535"},
		{add("a", "127.0.0.256:1"), lb.ErrInvalid, "neither an IP address nor a host name"},
		{add("a", "0.0.0.0:1"), lb.ErrInvalid, "not the address of one host"},
		{add("a", "nowhere.invalid:1"), lb.ErrInvalid, `host "nowhere.invalid" cannot be resolved`},
		{lb.Event{Type: lb.Add, Service: "shop", ID: "a", Address: "127.0.0.1:1", Weight: 257}, lb.ErrInvalid, "weight: 257 is not from 1 to 256"},
		{lb.Event{Type: "restart", Service: "shop", ID: "a"}, lb.ErrInvalid, `"restart" is not one of add, start`},
		{lb.Event{Type: lb.Add, Service: "shp", ID: "a", Address: "127.0.0.1:1"}, lb.ErrNotFound, `unknown service "shp"`},
		{lb.Event{Type: lb.Start, Service: "shop", ID: "a"}, lb.ErrNotFound, `service shop has no endpoint "a"`},
		{lb.Event{Type: lb.Drain, Node: "nowhere"}, lb.ErrNotFound, "no endpoint has the node nowhere"},
		{lb.Event{Type: lb.Stop, Service: "shop", ID: "twin"}, lb.ErrAmbiguous, "one and two each have shop/twin"},
		{lb.Event{Type: lb.Remove, Service: "shop", ID: "fixed"}, lb.ErrNotOwner, "belongs to config"},
		{lb.Event{Type: lb.Remove, Service: "shop", ID: "fixed", Owner: "config"}, lb.ErrNotOwner, "belongs to config"},
		{add("fixed", "127.0.0.1:1"), lb.ErrNotOwner, "only its owner can change its address"},
	} {
		_, err := c.ApplyContext(t.Context(), add("good", "127.0.0.1:3"), tc.event)
		require.ErrorIs(t, err, tc.kind)
		require.ErrorContains(t, err, tc.text)
		require.ErrorContains(t, err, "event 2 of 2")
	}
	assert.Equal(t, before, c.Status())
}

func TestAHostNameIsFollowedAndNeverGuessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newIdle(t)
		var mu sync.Mutex
		var ips []netip.Addr
		answer := func(texts ...string) {
			mu.Lock()
			defer mu.Unlock()
			ips = nil
			for _, text := range texts {
				ips = append(ips, netip.MustParseAddr(text))
			}
		}
		c.Store.Lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(ips), nil
		}
		target := func() string { return c.Store.View().Endpoint("shop", "a", store.APIOwner).Target.String() }
		add := lb.Event{Type: lb.Add, Service: "shop", ID: "a", Address: "App.internal:80"}

		answer("127.0.0.2", "127.0.0.3")
		_, err := c.ApplyContext(t.Context(), add)
		require.ErrorContains(t, err, "has the addresses [127.0.0.2 127.0.0.3]")
		answer("::1", "127.0.0.2")
		_, err = c.ApplyContext(t.Context(), add)
		require.NoError(t, err)
		assert.Equal(t, "127.0.0.2:80", target())

		answer("127.0.0.4")
		c.do("stop a", "start a")
		assert.Equal(t, "127.0.0.4:80", target(), "a start looks it up again")

		go c.Store.FollowNames(t.Context())
		for _, next := range [][]string{{"127.0.0.5"}, {}} {
			answer(next...)
			time.Sleep(store.LookupInterval)
			synctest.Wait()
			assert.Equal(t, "127.0.0.5:80", target(), "a failed look-up keeps the last answer")
		}
	})
}

func TestASlowWatcherBlocksNobodyAndLearnsWhatItLost(t *testing.T) {
	c := newIdle(t)
	watch := c.Watch(t.Context())
	for i := range store.HistorySize + 10 {
		_, err := c.ApplyContext(t.Context(), lb.Event{Type: lb.Add, Service: "shop", ID: fmt.Sprint("e", i), Address: "127.0.0.1:9001"})
		require.NoError(t, err)
	}
	require.NoError(t, c.Close())

	records := slices.Collect(watch)
	require.Len(t, records, store.HistorySize+1)
	assert.Equal(t, "lost: 10 records", records[0].String())
	assert.Equal(t, "added shop/e10: at 127.0.0.1:9001", records[1].String())
}

func TestAStoppedEndpointNamesWhoStoppedIt(t *testing.T) {
	c := newIdle(t)
	for _, ev := range []lb.Event{{Type: lb.Stop, Caller: "ada"}, {Type: lb.Hold, Caller: "bob"}, {Type: lb.Release, Caller: "bob"}, {Type: lb.Drain, Caller: "bob"}} {
		ev.Service = "shop"
		ev.ID = "fixed"
		_, err := c.ApplyContext(t.Context(), ev)
		require.NoError(t, err)
	}
	assert.Equal(t, "reported stopped by ada", c.endpoint("fixed").Reason)
}

func TestARemovedEndpointIsNotForgottenWhileItsReloadIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newIdle(t)
		c.do("add a", "stop a", "start a", "remove a")
		time.Sleep(time.Hour)
		require.NoError(t, c.Store.Expire())
		assert.Equal(t, "shop/a was re-added", c.Status().HAProxy.PendingReload)
	})
}

func TestPlacesAreFoundWithAndWithoutTheirIndex(t *testing.T) {
	c := newIdle(t)
	at := func(s lb.Selector) (ids []string) {
		found, _ := c.Endpoints(s)
		for _, e := range found {
			ids = append(ids, e.ID)
		}
		return ids
	}
	report := func(list ...lb.Endpoint) { c.replace("team", lb.Service{Name: "shop", Endpoints: list}) }
	a := lb.Endpoint{ID: "a", Address: "127.0.0.2:80", Node: "east"}
	b := lb.Endpoint{ID: "b", Address: "127.0.0.2:81", Node: "west"}
	moved := lb.Endpoint{ID: "a", Address: "127.0.0.3:80", Node: "west"}

	for _, indexed := range []bool{false, true} {
		report(a, b)
		require.Equal(t, indexed, c.Store.View().IndexesPlaces())
		assert.Equal(t, []string{"a", "b"}, at(lb.Selector{Address: "::ffff:127.0.0.2"}))
		assert.Equal(t, []string{"a"}, at(lb.Selector{Node: "east"}))
		assert.Equal(t, []string{"fixed"}, at(lb.Selector{Address: "127.0.0.1"}))
		assert.Empty(t, at(lb.Selector{Node: "127.0.0.2"}))

		report(moved)
		assert.Empty(t, at(lb.Selector{Address: "127.0.0.2"}))
		assert.Equal(t, []string{"a"}, at(lb.Selector{Node: "west"}))

		_, before := c.Store.ViewAndRevision()
		_, err := c.ApplyContext(t.Context(), lb.Event{Type: lb.Drain, Node: "north"})
		require.ErrorIs(t, err, lb.ErrNotFound)
		_, after := c.Store.ViewAndRevision()
		assert.Equal(t, before, after, "the index is no change")
	}
}
