package lifecycle_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestAReusedAddressGetsOneShareAndOutlivesItsOldHolder(t *testing.T) {
	t.Parallel()
	for _, end := range []lb.EventType{lb.Drain, lb.Stop, lb.Remove} {
		t.Run(string(end), func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			b := testbed.Serve(t, testbed.CheckedShop(other))
			old := testbed.Add(a)
			old.ID = "old"
			b.Send(old)
			b.Await(lb.Serving, "shop/old", "shop/b")
			stop := b.Load()

			b.Send(testbed.Add(a))
			b.Await(lb.Serving, "shop/a")
			testbed.Eventually(t, "the old holder yields", func() bool { return strings.HasPrefix(b.Ask("get weight shop/old"), "0 ") })
			stop()
			assert.Regexp(t, `^old .* and a .* both have the address `+a.Address, b.AwaitProblem(lb.ProblemAddressConflict).Message)
			assert.InDelta(t, 20, b.Spread("", 40)["a"], 1)

			b.Send(testbed.Event(end, "old"))
			assert.InDelta(t, 20, b.Spread("", 40)["a"], 1)
			assert.Equal(t, lb.Serving, b.Endpoint("shop/a").State)
			assert.Empty(t, b.Status().Problems)
		})
	}
}

func TestAFlappingEndpointCostsLittleAndEndsUpServing(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a, other))
	for range 300 {
		b.Send(testbed.Event(lb.Stop, "a"))
		b.Send(testbed.Event(lb.Start, "a"))
	}
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	assert.Equal(t, "shop/a", b.AwaitProblem(lb.ProblemFlapping).Subject)
	assert.Less(t, b.Status().HAProxy.Reloads, 20)
	assert.Less(t, strings.Count(b.Log.String(), "\n"), 80)
	b.ForceReload("b") // others are not held up
}

func TestNodes(t *testing.T) {
	t.Parallel()
	on := func(node string, app *testbed.App) lb.Endpoint {
		return lb.Endpoint{ID: app.Name, Address: app.Address, Node: node}
	}
	a := testbed.StartApp(t, "a")
	other := testbed.StartApp(t, "b")
	blog := testbed.StartApp(t, "blog")
	services := []lb.Service{testbed.CheckedShop(), testbed.CheckedShop()}
	services[0].Endpoints = []lb.Endpoint{on("host-a", a), on("host-b", other)}
	services[1].Name = "blog"
	services[1].Routes = nil
	services[1].Endpoints = []lb.Endpoint{on("host-b", blog)}
	b := testbed.Serve(t, services...)
	b.Await(lb.Serving, "shop/a", "shop/b", "blog/blog")

	other.Sick.Store(true)
	b.Await(lb.Down, "shop/b")
	assert.Empty(t, b.Problems(lb.ProblemNodeUnreachable))
	blog.Sick.Store(true)
	assert.Equal(t, "host-b", b.AwaitProblem(lb.ProblemNodeUnreachable).Subject)
	other.Sick.Store(false)
	b.Await(lb.Serving, "shop/b")
	assert.Empty(t, b.Problems(lb.ProblemNodeUnreachable))

	result, err := b.Drain(testbed.Context(t), lb.Selector{Node: "host-b"}, lb.DrainOptions{Hold: true})
	require.NoError(t, err)
	assert.Equal(t, drain.Finished, result.Outcome)
	late := testbed.Add(testbed.StartApp(t, "late"))
	late.Node = "host-b"
	b.Send(late)
	b.Await(lb.Held, "shop/b", "blog/blog", "shop/late")
	assert.Equal(t, []string{"a"}, b.Answering())
	_, err = b.ApplyContext(t.Context(), testbed.Event(lb.Release, "b"))
	require.ErrorContains(t, err, "held with all of node host-b")

	b.Send(lb.Event{Type: lb.Release, Node: "host-b"})
	b.AwaitAnswering("a", "b", "late")
	ip, _, _ := net.SplitHostPort(a.Address)
	_, err = b.Drain(testbed.Context(t), lb.Selector{Address: ip}, lb.DrainOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "late"}, b.Answering())
}
