package reloads_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// addAndDrain brings "c" in and takes "a" out. The function that it returns requires that "a" has had no request since.
func addAndDrain(b *testbed.Balancer, a, c *testbed.App) (verify func()) {
	b.Send(testbed.Add(c))
	b.Await(lb.Serving, "shop/c")
	result, err := b.Drain(testbed.Context(b.T), testbed.InShop("a"), lb.DrainOptions{})
	require.NoError(b.T, err)
	assert.Equal(b.T, drain.Finished, result.Outcome)
	served := a.Served.Load()
	assert.Equal(b.T, []string{"b", "c"}, b.Answering())
	return func() {
		assert.Equal(b.T, []string{"b", "c"}, b.Answering())
		assert.Equal(b.T, served, a.Served.Load(), "requests after the drain had returned")
	}
}

func TestChangesReachTrafficWhileAConfigIsChecked(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	binary, gate := testbed.NewWrappingGate(t, `[ "$1" = -c ]`)
	service := testbed.Shop(a, other)
	service.Health = lb.Health{}
	alike := testbed.Site(t, "wiki", lb.Route{Host: "wiki.test", Rules: testbed.NobodyAllowed})
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service, alike}, HAProxy: lb.HAProxy{Binary: binary}})
	b.Await(lb.Serving, "shop/a", "shop/b")
	stop := b.KeepBusy(4, traffic.Request{})
	worker := b.Worker()

	revision := b.BeginLoad(gate)
	verify := addAndDrain(b, a, testbed.StartApp(t, "c"))
	b.Put("blogs", testbed.Site(t, "blog", lb.Route{Host: "blog.test", Rules: lb.Rules{Allow: []string{"10.0.0.1"}}}))
	assert.Equal(t, "403", b.Who("blog.test", "/"))
	assert.Equal(t, worker, b.Worker())

	gate.Open()
	b.Live(revision, nil)
	assert.NotEqual(t, worker, b.Worker())
	verify()
	assert.Equal(t, "403", b.Who("blog.test", "/"))
	stop()
}

func TestChangesReachTrafficWhileAConfigLoadsAndTheNewWorkerNeverServesWithoutThem(t *testing.T) {
	t.Parallel()
	for _, protocol := range []lb.Protocol{lb.HTTP, lb.TCP} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			gate := testbed.NewGate(t)
			service := testbed.Shop(a, other)
			service.Health = lb.Health{}
			service.Routes[0].Listener = "web"
			b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: testbed.Listening(protocol), Snippets: lb.Snippets{Global: gate.Snippet}})
			b.Await(lb.Serving, "shop/a", "shop/b")
			worker := b.Worker()

			revision := b.BeginLoad(gate)
			verify := addAndDrain(b, a, testbed.StartApp(t, "c"))
			later, err := b.Owner("blogs").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual("later")}})
			require.NoError(t, err)
			assert.Equal(t, worker, b.Worker())

			stop := b.KeepBusy(4, traffic.Request{})
			gate.Open()
			testbed.Eventually(t, "the new worker serves", func() bool {
				require.Contains(t, []string{"b", "c"}, b.Who("", "/"))
				return b.Status().HAProxy.Worker != worker
			})
			stop()
			b.Live(revision, nil)
			b.Live(later, nil)
			verify()
			assert.Empty(t, b.Records(lb.KindRepaired))
		})
	}
}

func TestAServiceThatCameWithNoReloadTakesChangesDuringItsFirstLoad(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	binary, gate := testbed.NewWrappingGate(t, `[ "$1" != -c ]`)
	b := testbed.PlacedShop(t, lb.Config{HAProxy: lb.HAProxy{Binary: binary}}, a, other)
	revision := b.BeginLoad(gate)
	verify := addAndDrain(b, a, testbed.StartApp(t, "c"))
	stop := b.KeepBusy(4, traffic.Request{})
	gate.Open()
	b.Live(revision, nil)
	stop()
	verify()
	assert.Empty(t, b.Records(lb.KindRepaired))
}

func TestAStopThatMustWaitForALoadIsNotConfirmedBeforeIt(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		snippet string
		removed bool
	}{
		"its service has been removed": {removed: true},
		"its requests cannot be held":  {snippet: "tcp-request content reject if { src 10.0.0.1 }"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			gate := testbed.NewGate(t)
			service := testbed.Shop()
			service.Routes[0].Listener = "web"
			service.Snippet = tc.snippet
			config := lb.Config{Services: []lb.Service{{Name: "blog"}}, Listeners: testbed.Listening(lb.TCP), Snippets: lb.Snippets{Global: gate.Snippet}}
			b := testbed.Run(t, config)
			b.Put("team", service)
			b.Send(testbed.Add(a), testbed.Add(other))
			b.BeginLoad(gate)
			if tc.removed {
				_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{})
				require.NoError(t, err)
			}
			b.Send(lb.Event{Type: lb.Add, Service: "blog", ID: "a", Address: a.Address})
			stop, err := b.ApplyContext(t.Context(), testbed.Event(lb.Stop, "a"))
			require.NoError(t, err)
			b.Send(lb.Event{Type: lb.Add, Service: "blog", ID: "b", Address: other.Address})

			soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			require.ErrorIs(t, b.Wait(soon, stop), context.DeadlineExceeded)
			gate.Open()
			b.Live(stop, nil)
			assert.NotContains(t, b.Answering(), "a")
		})
	}
}

func TestTheMeansToHoldRequestsDelayNoSnippetThatLooksAtThePayload(t *testing.T) {
	t.Parallel()
	server, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	defer func() { _ = server.Close() }()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.WriteString(conn, "hello\n")
			_ = conn.Close()
		}
	}()
	db := testbed.Hosted("db", lb.Endpoint{ID: "a", Address: server.Addr().String()})
	db.Routes = []lb.Route{{Listener: "web"}}
	db.Snippet = "tcp-request content reject if WAIT_END !{ src 127.0.0.0/8 }"
	listeners := testbed.Listening(lb.TCP)
	listeners[0].ClientTimeout = 2 * time.Second // less than that delay
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{db}})
	b.Await(lb.Serving, "db/a")
	greeting, err := bufio.NewReader(testbed.Dial(t, b.Address)).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "hello\n", greeting)
}
