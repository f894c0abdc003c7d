package lifecycle_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func shift(service string, to ...lb.Share) lb.Event {
	ev := lb.Event{Type: lb.SetShift, Service: service}
	if to != nil {
		ev.Shift = &lb.Shift{To: to}
	}
	return ev
}

func maintain(service string, m *lb.Maintenance) lb.Event {
	return lb.Event{Type: lb.SetMaintenance, Service: service, Maintenance: m}
}

// outlast calls check at once, and again after a re-apply, a forced reload and a restart. It returns the new Balancer.
func outlast(b *testbed.Balancer, services []lb.Service, check func(*testbed.Balancer)) *testbed.Balancer {
	b.T.Helper()
	check(b)
	services[0].RequestHeaders = map[string]string{"X-Applied": "again"}
	put(b, services...)
	check(b)
	b.ReloadBy("other")
	check(b)
	b.Stop()
	b = testbed.Run(b.T, b.Config)
	b.Await(lb.Serving, "blue/blue")
	check(b)
	return b
}

func put(b *testbed.Balancer, services ...lb.Service) {
	b.T.Helper()
	revision, err := b.Owner("team").ReplaceContext(b.T.Context(), lb.Snapshot{Services: services})
	require.NoError(b.T, err)
	require.NoError(b.T, b.Wait(testbed.Context(b.T), revision))
}

func TestAShiftMovesItsShareUnderTheServicesRules(t *testing.T) {
	t.Parallel()
	admin := lb.Route{Host: "x", Path: "/admin", Rules: lb.Rules{Allow: []string{"192.0.2.1"}}}
	services := []lb.Service{testbed.Site(t, "blue", lb.Route{Host: "x"}, admin), testbed.Site(t, "green", lb.Route{Host: "green"})}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Site(t, "other")}})
	put(b, services...)
	b.Send(shift("blue", lb.Share{Service: "green", Weight: 50})) // the first takes a reload
	reloads := b.Status().HAProxy.Reloads

	b.Send(shift("blue", lb.Share{Service: "green", Weight: 25}))
	assert.InDelta(t, 100, b.Spread("x", 400)["green"], 50)
	assert.Equal(t, reloads, b.Status().HAProxy.Reloads)
	b.Send(shift("blue", lb.Share{Service: "green", Weight: 100}))
	b = outlast(b, services, func(b *testbed.Balancer) {
		assert.Equal(t, map[string]int{"green": 20}, b.Spread("x", 20))
		assert.Equal(t, "403", b.Reply("x/admin"))
	})
	why, err := b.Explain(t.Context(), "blue")
	require.NoError(t, err)
	assert.True(t, why[0].OK, why[0].Steps)

	b.Send(maintain("green", &lb.Maintenance{}))
	why, err = b.Explain(t.Context(), "blue")
	require.NoError(t, err)
	assert.Equal(t, "lbctl why green", why[0].Cure)
	b.Send(shift("blue", lb.Share{Service: "green", Weight: 50}))
	assert.Equal(t, map[string]int{"blue": 20}, b.Spread("x", 20), "a side in maintenance gives up its share")

	b.Send(shift("blue"), maintain("green", nil))
	assert.Equal(t, map[string]int{"blue": 20}, b.Spread("x", 20))
	assert.Empty(t, b.Status().Overrides)

	for text, ev := range map[string]lb.Event{
		`did you mean "green"`:    shift("blue", lb.Share{Service: "gren", Weight: 1}),
		"add up to 101%":          shift("blue", lb.Share{Service: "green", Weight: 100}, lb.Share{Service: "other", Weight: 1}),
		"blue is named twice":     shift("blue", lb.Share{Service: "blue", Weight: 1}),
		"0 is not a percentage":   shift("blue", lb.Share{Service: "green"}),
		"has no route to shift":   shift("other", lb.Share{Service: "green", Weight: 1}),
		"is for a whole service":  {Type: lb.SetShift, Service: "blue", ID: "blue"},
		"an event of that type":   {Type: lb.SetShift, Service: "blue", Maintenance: &lb.Maintenance{}},
		"maintenance.except":      maintain("blue", &lb.Maintenance{Except: []string{"everyone"}}),
		"past the limit of 64 Ki": maintain("blue", &lb.Maintenance{Page: strings.Repeat("x", 64<<10+1)}),
	} {
		_, err := b.ApplyContext(t.Context(), ev)
		require.ErrorContains(t, err, text)
	}
	_, err = b.Owner("team").ApplyContext(t.Context(), maintain("blue", &lb.Maintenance{}))
	assert.ErrorIs(t, err, lb.ErrNotOwner)
}

func TestMaintenanceAnswersInAServicesPlace(t *testing.T) {
	t.Parallel()
	services := []lb.Service{testbed.Site(t, "blue", lb.Route{Host: "x"})}
	services[0].ErrorPages = map[int]string{503: "its own"}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Site(t, "other", lb.Route{Host: "other"})}})
	put(b, services...)

	b.Send(maintain("blue", &lb.Maintenance{}))
	plain := testbed.Call{Line: "x/"}.To(b)
	assert.Equal(t, "503 its own", fmt.Sprint(plain.Status, " ", plain.Body))

	const line = "é %[src] 100% \"a\" \\ ; $HOME\r\n"
	page := strings.Repeat(line, 64<<10/len(line))
	b.Send(maintain("blue", &lb.Maintenance{Page: page, Except: []string{"127.0.0.64/26"}}))
	b = outlast(b, services, func(b *testbed.Balancer) {
		answer := testbed.Call{Line: "x/"}.To(b)
		assert.Equal(t, 503, answer.Status)
		assert.True(t, answer.Body == page, "the page has %d bytes of %d", len(answer.Body), len(page)) //nolint:testifylint // it is long
		assert.Equal(t, "blue", testbed.Call{Line: "x/", Source: "127.0.0.70"}.To(b).Body)
		assert.Equal(t, "other", b.Reply("other/"))
	})
	why, err := b.Explain(t.Context(), "blue")
	require.NoError(t, err)
	assert.Equal(t, "lbctl maintenance blue off", why[0].Cure)

	b.Send(maintain("blue", nil))
	assert.Equal(t, "blue", b.Reply("x/"))
}

func TestMaintenanceClosesConnections(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.TCP), Services: []lb.Service{testbed.Site(t, "blue", lb.Route{Listener: "web"})}})
	b.Send(maintain("blue", &lb.Maintenance{Page: "unused", Except: []string{"127.0.0.70"}}))
	_, err := testbed.Call{Line: "x/"}.Try(b)
	require.Error(t, err)
	assert.Equal(t, "blue", testbed.Call{Line: "x/", Source: "127.0.0.70"}.To(b).Body)
}

func TestASplitToAMisspeltServiceIsRejectedAndTheGoodRouteStays(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{})
	blue, green := testbed.Site(t, "blue"), testbed.Site(t, "green")
	front := func(names ...string) lb.Service {
		route := lb.Route{Host: "x"}
		for _, name := range names {
			route.Split = append(route.Split, lb.Share{Service: name, Weight: 1})
		}
		return lb.Service{Name: "front", Routes: []lb.Route{route}}
	}
	put(b, front("blue"), blue, green)
	why, err := b.Explain(t.Context(), "front")
	require.NoError(t, err)
	assert.True(t, why[0].OK, why[0].Steps)

	for _, bad := range []lb.Service{front("blue", "gren"), front("elsewhere")} {
		revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{bad, blue, green}})
		require.ErrorIs(t, err, lb.ErrRejected)
		assert.Contains(t, err.Error(), "split: there is no service")
		require.NoError(t, b.Wait(testbed.Context(t), revision))
		assert.Equal(t, map[string]int{"blue": 10}, b.Spread("x", 10))
	}
	put(b, front("green", "yet-to-come"), blue, green)
	assert.Equal(t, "green", b.Reply("x/"))
}

func TestWhyAgreesWithHAProxyOnASplit(t *testing.T) {
	t.Parallel()
	green := testbed.Site(t, "green")
	green.Deny = []string{"192.0.2.1"}
	split := lb.Route{Split: []lb.Share{{Service: "blue", Weight: 1}, {Service: "green", Weight: 1}}}
	b := testbed.Serve(t, testbed.Site(t, "blue"), green, lb.Service{Name: "shop", Routes: []lb.Route{split}})
	why := func(client string) lb.Explanation {
		found, err := b.ExplainRequest(t.Context(), lb.Request{URL: "http://x/", Client: netip.MustParseAddr(client)})
		require.NoError(t, err)
		assert.Equal(t, testbed.Call{Line: "x/", Source: client}.To(b).Status == 200, found[0].OK)
		return found[0]
	}
	assert.Contains(t, why("127.0.0.1").Caveat, "the rules of green")
	b.Send(lb.Event{Type: lb.SetMaintenance, Service: "shop", Maintenance: &lb.Maintenance{Except: []string{"127.0.0.9"}}})
	assert.Equal(t, "lbctl maintenance shop off", why("127.0.0.1").Cure)
	assert.True(t, why("127.0.0.9").OK)
}
