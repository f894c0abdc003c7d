package lb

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
)

// idle is a Controller that has a store and no HAProxy.
type idle struct {
	*Controller
	t      *testing.T
	config Config
}

func newIdle(t *testing.T) idle {
	config, err := prepare(Config{
		StateDir:  "/run/lbctl",
		Listeners: []Listener{{Name: "web", Bind: "127.0.0.1:8080"}},
		Services:  []Service{{Name: "shop", Endpoints: []Endpoint{{ID: "fixed", Address: "127.0.0.1:9000"}}}},
	})
	require.NoError(t, err)
	c := idle{Controller: newController(nil, nil, nil, nil), t: t, config: config}
	c.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
	_, err = c.configure(t.Context(), config, true)
	require.NoError(t, err)
	return c
}

// do applies events written as "type id [run]", each in a revision of its own.
func (c idle) do(lines ...string) (revision Revision) {
	for _, line := range lines {
		words := append(strings.Fields(line), "")
		ev := Event{Type: EventType(words[0]), Service: "shop", ID: words[1], Run: words[2]}
		if ev.Type == Add {
			ev.Address = "127.0.0.1:9001"
		}
		var err error
		revision, err = c.ApplyContext(c.t.Context(), ev)
		require.NoError(c.t, err, line)
	}
	return revision
}

func (c idle) replace(owner string, services ...Service) Revision {
	revision, err := c.Owner(owner).ReplaceContext(c.t.Context(), Snapshot{Services: services})
	require.NoError(c.t, err)
	return revision
}

func (c idle) endpoint(id string) EndpointStatus {
	found, err := c.Endpoints(Selector{Service: "shop", ID: id})
	require.NoError(c.t, err)
	return found[0]
}

func TestLifecycle(t *testing.T) {
	for events, want := range map[string]struct {
		state      State
		generation uint64
	}{
		"add a":                                            {Starting, 1},
		"add a, add a, start a":                            {Starting, 1},
		"add a r1, add a r1, add a":                        {Starting, 1},
		"add a, drain a":                                   {Draining, 1},
		"add a, drain a, stop a":                           {Stopped, 1},
		"add a, stop a, drain a":                           {Stopped, 1},
		"add a, drain a, add a":                            {Starting, 2},
		"add a, stop a, start a, start a":                  {Starting, 2},
		"add a, remove a, remove a, stop a, add a":         {Starting, 2},
		"add a r1, start a r2":                             {Starting, 2},
		"add a r1, add a r2, drain a r1":                   {Starting, 2},
		"add a r1, add a r2, stop a r1":                    {Starting, 2},
		"add a r1, add a r2, remove a r1":                  {Starting, 2},
		"add a r1, add a r2, stop a r2":                    {Stopped, 2},
		"add a, stop a, hold a, start a, add a r9, stop a": {Held, 3},
		"add a, hold a, release a, release a":              {Starting, 1},
		"add a, hold a, stop a, release a":                 {Stopped, 1},
		"add a, drain a, hold a, release a":                {Starting, 1},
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
	assert.Equal(t, Stopped, c.endpoint("fixed").State, "reading the config again undoes no stop")
}

func TestAnAddLongAfterARemovalIsNoReadd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newIdle(t)
		c.do("add a", "add b", "remove a", "remove b")
		expireAfter := func(d time.Duration) {
			time.Sleep(d)
			_, err := c.store.update(origin{}, (*txn).expire)
			require.NoError(t, err)
		}
		expireAfter(defaultRejoinAfter - 1)
		c.do("add a")
		expireAfter(1)
		c.do("add b")
		assert.Equal(t, "shop/a was re-added", c.Status().HAProxy.PendingReload)
	})
}

func TestASourcesPhaseActsOnlyWhenItChanges(t *testing.T) {
	c := newIdle(t)
	say := func(phase Phase, run string) EndpointStatus {
		c.replace("docker", Service{Name: "shop", Endpoints: []Endpoint{{ID: "a", Address: "127.0.0.1:9001", Phase: phase, Run: run}}})
		return c.endpoint("a")
	}
	say(PhaseRunning, "r1")
	c.do("drain a")
	assert.Equal(t, Draining, say(PhaseRunning, "r1").State)
	assert.Equal(t, Stopped, say(PhaseStopped, "r1").State)
	assert.Equal(t, uint64(2), say(PhaseRunning, "r2").Generation)
	c.do("start a r3")
	assert.Equal(t, uint64(3), say(PhaseRunning, "r2").Generation, "the source has not caught up yet")
	assert.Equal(t, uint64(3), say(PhaseRunning, "r3").Generation, "and now it has")
	assert.Equal(t, Draining, say(PhaseDraining, "r3").State)
	assert.Equal(t, uint64(4), say(PhaseRunning, "r3").Generation)
}

func TestBadEventsGetClearErrorsAndChangeNothing(t *testing.T) {
	c := newIdle(t)
	c.replace("one", Service{Name: "shop", Endpoints: []Endpoint{{ID: "twin", Address: "127.0.0.1:1"}}})
	c.replace("two", Service{Name: "shop", Endpoints: []Endpoint{{ID: "twin", Address: "127.0.0.1:2"}}})
	before := c.Status()
	add := func(id, address string) Event { return Event{Type: Add, Service: "shop", ID: id, Address: address} }
	for _, tc := range []struct {
		event Event
		kind  error
		text  string
	}{
		{add("a b", "127.0.0.1:1"), ErrInvalid, `id: "a b" contains ' '`},
		{add("a\nset server", "127.0.0.1:1"), ErrInvalid, "cannot be printed"},
		{add("-a", "127.0.0.1:1"), ErrInvalid, "must begin with a letter or a digit"},
		{add("a", ""), ErrInvalid, "address: is required"},
		{add("a", "127.0.0.1"), ErrInvalid, "must be host:port"},
		{add("a", "127.0.0.1:0"), ErrInvalid, "from 1 to 65535"},
		{add("a", "127.0.0.256:1"), ErrInvalid, "neither an IP address nor a host name"},
		{add("a", "0.0.0.0:1"), ErrInvalid, "not the address of one host"},
		{add("a", "nowhere.invalid:1"), ErrInvalid, `host "nowhere.invalid" cannot be resolved`},
		{Event{Type: Add, Service: "shop", ID: "a", Address: "127.0.0.1:1", Weight: 257}, ErrInvalid, "weight: 257 is not from 1 to 256"},
		{Event{Type: "restart", Service: "shop", ID: "a"}, ErrInvalid, `"restart" is not one of add, start`},
		{Event{Type: Add, Service: "shp", ID: "a", Address: "127.0.0.1:1"}, ErrNotFound, `unknown service "shp"`},
		{Event{Type: Start, Service: "shop", ID: "a"}, ErrNotFound, `service shop has no endpoint "a"`},
		{Event{Type: Drain, Node: "nowhere"}, ErrNotFound, "no endpoint has the node nowhere"},
		{Event{Type: Stop, Service: "shop", ID: "twin"}, ErrAmbiguous, "one and two each have shop/twin"},
		{Event{Type: Remove, Service: "shop", ID: "fixed"}, ErrNotOwner, "belongs to config"},
		{Event{Type: Remove, Service: "shop", ID: "fixed", Owner: "config"}, ErrNotOwner, "belongs to config"},
		{add("fixed", "127.0.0.1:1"), ErrNotOwner, "only its owner can change its address"},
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
		c.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(ips), nil
		}
		target := func() string { return endpoints.Get(c.store.view(), "shop", "a", apiOwner).Target.String() }
		add := Event{Type: Add, Service: "shop", ID: "a", Address: "App.internal:80"}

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

		go c.followNames(t.Context())
		for _, next := range [][]string{{"127.0.0.5"}, {}} {
			answer(next...)
			time.Sleep(lookupInterval)
			synctest.Wait()
			assert.Equal(t, "127.0.0.5:80", target(), "a failed look-up keeps the last answer")
		}
	})
}

func TestASlowWatcherBlocksNobodyAndLearnsWhatItLost(t *testing.T) {
	c := newIdle(t)
	watch := c.Watch(t.Context())
	for i := range historySize + 10 {
		_, err := c.ApplyContext(t.Context(), Event{Type: Add, Service: "shop", ID: fmt.Sprint("e", i), Address: "127.0.0.1:9001"})
		require.NoError(t, err)
	}
	require.NoError(t, c.Close())

	records := slices.Collect(watch)
	require.Len(t, records, historySize+1)
	assert.Equal(t, "lost: 10 records", records[0].String())
	assert.Equal(t, "added shop/e10: at 127.0.0.1:9001", records[1].String())
}

func TestAStoppedEndpointNamesWhoStoppedIt(t *testing.T) {
	c := newIdle(t)
	for _, ev := range []Event{{Type: Stop, Caller: "ada"}, {Type: Hold, Caller: "bob"}, {Type: Release, Caller: "bob"}, {Type: Drain, Caller: "bob"}} {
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
		_, err := c.store.update(origin{}, (*txn).expire)
		require.NoError(t, err)
		assert.Equal(t, "shop/a was re-added", c.Status().HAProxy.PendingReload)
	})
}

func TestPlacesAreFoundWithAndWithoutTheirIndex(t *testing.T) {
	c := newIdle(t)
	at := func(s Selector) (ids []string) {
		found, _ := c.Endpoints(s)
		for _, e := range found {
			ids = append(ids, e.ID)
		}
		return ids
	}
	report := func(list ...Endpoint) { c.replace("team", Service{Name: "shop", Endpoints: list}) }
	a := Endpoint{ID: "a", Address: "127.0.0.2:80", Node: "east"}
	b := Endpoint{ID: "b", Address: "127.0.0.2:81", Node: "west"}
	moved := Endpoint{ID: "a", Address: "127.0.0.3:80", Node: "west"}

	for _, indexed := range []bool{false, true} {
		report(a, b)
		require.Equal(t, indexed, c.store.view().indexesPlaces())
		assert.Equal(t, []string{"a", "b"}, at(Selector{Address: "::ffff:127.0.0.2"}))
		assert.Equal(t, []string{"a"}, at(Selector{Node: "east"}))
		assert.Equal(t, []string{"fixed"}, at(Selector{Address: "127.0.0.1"}))
		assert.Empty(t, at(Selector{Node: "127.0.0.2"}))

		report(moved)
		assert.Empty(t, at(Selector{Address: "127.0.0.2"}))
		assert.Equal(t, []string{"a"}, at(Selector{Node: "west"}))

		_, before := c.store.snapshot()
		_, err := c.ApplyContext(t.Context(), Event{Type: Drain, Node: "north"})
		require.ErrorIs(t, err, ErrNotFound)
		_, after := c.store.snapshot()
		assert.Equal(t, before, after, "the index is no change")
	}
}
