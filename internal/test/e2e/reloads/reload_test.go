package reloads_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestReloadsLoseNoRequest(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a, other))
	stop := b.Load()
	for i := range 20 {
		b.Put("team", testbed.Unusual(fmt.Sprint("service-", i)))
	}
	stop()
	assert.Equal(t, 20, b.Status().HAProxy.Reloads)
}

func TestAFailedReloadKeepsTrafficAndThePendingReadd(t *testing.T) {
	t.Parallel()
	// While the file "broken" exists, HAProxy is given one more config, which it refuses.
	for step, test := range map[string]string{"check": `[ "$1" = -c ]`, "exec": `[ "$1" != -c ] && [ -z "$HAPROXY_MWORKER_WAIT_ONLY" ]`} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			broken := filepath.Join(testbed.Dir(t), "broken")
			binary := testbed.WrapHAProxy(t, fmt.Sprintf(`if %[1]s && [ -e %[2]s ]; then set -- "$@" -f %[2]s; fi`, test, broken))
			b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, HAProxy: lb.HAProxy{Binary: binary}})
			file := b.File("haproxy.cfg")
			worker := b.Worker()
			stop := b.Load()

			testbed.Write(t, broken, "global\n  no-such-keyword\n")
			if step == "exec" { // a reload that is only forced is not checked
				b.Send(testbed.Event(lb.Stop, "a"), testbed.Event(lb.Start, "a"))
				b.AwaitProblem(lb.ProblemReloadFailed)
			}
			revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual("blog")}})
			require.NoError(t, err)
			require.ErrorIs(t, b.Wait(testbed.Context(t), revision), lb.ErrReload)
			assert.Contains(t, b.AwaitProblem(lb.ProblemReloadFailed).Message, "unknown keyword 'no-such-keyword'")
			b.Send(testbed.Event(lb.Stop, "a"), testbed.Event(lb.Start, "a"))

			testbed.Eventually(t, "the last good config is on disk", func() bool { return b.File("haproxy.cfg") == file })
			assert.Equal(t, worker, b.Worker())
			assert.Contains(t, b.Status().HAProxy.PendingReload, "shop/a was re-added")
			result, err := b.Drain(testbed.Context(t), testbed.InShop("b"), lb.DrainOptions{})
			require.NoError(t, err)
			assert.Equal(t, drain.Finished, result.Outcome, "the master still passes commands on")
			assert.Equal(t, []string{"a"}, b.Answering(), "the socket still works")

			require.NoError(t, os.Truncate(broken, 0))
			b.Settle()
			assert.Contains(t, b.Records(lb.KindReloaded)[0].Message, "shop/a was re-added")
			assert.Empty(t, b.Problems(lb.ProblemReloadFailed))
			require.NoError(t, b.Wait(testbed.Context(t), revision))
			stop()
		})
	}
}

func TestATakenPortFailsTheReloadBeforeHAProxyTriesIt(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a, other))
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Address())
	require.NoError(t, err)
	defer func() { _ = squatter.Close() }()
	stop := b.Load()

	b.Config.Listeners = append(b.Config.Listeners, lb.Listener{Name: "second", Bind: squatter.Addr().String()})
	revision, err := b.ConfigureContext(t.Context(), b.Config)
	require.NoError(t, err)
	err = b.Wait(testbed.Context(t), revision)
	require.ErrorIs(t, err, lb.ErrReload)
	require.ErrorContains(t, err, "cannot bind socket (Address already in use) for ["+squatter.Addr().String()+"]")
	assert.Contains(t, b.AwaitProblem(lb.ProblemReloadFailed).Message, "listener second: cannot bind socket")
	b.ForceReload("a") // on the last good listeners
	assert.Equal(t, []string{"a", "b"}, b.Answering(), "new connections are accepted too")

	require.NoError(t, squatter.Close())
	testbed.Front{T: t, Address: squatter.Addr().String()}.AwaitAnswering("a", "b")
	assert.Contains(t, b.Records(lb.KindReloaded)[0].Message, "shop/a was re-added")
	stop()
}

func TestAListenerMovesOnlyToAnAddressThatIsFree(t *testing.T) {
	t.Parallel()
	port := fmt.Sprint(30001 + os.Getpid()%2000) // no other test has it, on any address
	b := testbed.Run(t, lb.Config{
		Services:  []lb.Service{testbed.Shop(testbed.StartApp(t, "a"))},
		Listeners: []lb.Listener{{Name: "web", Bind: testbed.IP() + ":" + port}},
	})
	squatter := testbed.StartAppAt(t, "squatter", testbed.IP()+":"+port)
	move := func(address string) error {
		b.Config.Listeners = []lb.Listener{{Name: "web", Bind: address}}
		revision, err := b.ConfigureContext(t.Context(), b.Config)
		require.NoError(t, err)
		return b.Wait(testbed.Context(t), revision)
	}
	for _, taken := range []string{squatter.Address, "0.0.0.0:" + port} {
		require.ErrorContains(t, move(taken), "listener web: cannot bind socket (Address already in use) for ["+taken+"]")
	}
	assert.NotContains(t, b.File("haproxy.log"), "cannot bind", "HAProxy never tried")

	squatter.Kill()
	for _, free := range []string{"0.0.0.0:" + port, b.Address} { // each overlaps the one that HAProxy holds
		testbed.Eventually(t, "it has moved", func() bool { return move(free) == nil })
		assert.Equal(t, []string{"a"}, b.Answering())
	}
}

func TestARepeatSucceedsOnlyWhenHAProxyHasTheChange(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	broken := filepath.Join(testbed.Dir(t), "broken")
	binary := testbed.WrapHAProxy(t, fmt.Sprintf(`if [ "$1" = -c ] && [ -e %s ]; then kill -9 $$; fi`, broken))
	b := testbed.Run(t, lb.Config{
		Services: []lb.Service{testbed.Shop(a, other)},
		Snippets: lb.Snippets{Global: "description old"}, // so that the removal of that service needs a reload
		HAProxy:  lb.HAProxy{Binary: binary, KeepRunning: true},
	})
	b.Put("team", lb.Service{Name: "old"})
	testbed.Write(t, broken, "")

	b.Config.Services = append(b.Config.Services, testbed.Unusual("wiki"))
	weight := 1
	changes := []struct {
		name string
		make func() (lb.Revision, error)
	}{
		{"a config", func() (lb.Revision, error) { return b.ConfigureContext(t.Context(), b.Config) }},
		{"an event", func() (lb.Revision, error) {
			return b.ApplyContext(t.Context(), lb.Event{Type: lb.Add, Service: "wiki", ID: "a", Address: a.Address})
		}},
		{"some endpoints", func() (lb.Revision, error) {
			return b.Owner("ops").ReplaceEndpointsContext(t.Context(), "wiki", []lb.Endpoint{other.Endpoint()})
		}},
		{"a snapshot", func() (lb.Revision, error) {
			return b.Owner("blogs").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual("blog")}})
		}},
		{"a removal", func() (lb.Revision, error) { return b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{}) }},
		{"a snapshot that also changes what the socket can", func() (lb.Revision, error) {
			weight++
			spare := lb.Service{Name: "shop", Endpoints: []lb.Endpoint{{ID: "spare", Address: "127.0.0.1:1", Weight: weight, Backup: true}}}
			return b.Owner("mixed").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual("news"), spare}})
		}},
	}
	try := func(change func() (lb.Revision, error)) error {
		revision, err := change()
		require.NoError(t, err)
		return b.Wait(testbed.Context(t), revision)
	}
	for _, change := range changes {
		for round := range 3 {
			require.ErrorIs(t, try(change.make), lb.ErrReload, "%s, try %d", change.name, round)
			b.Send(lb.Event{Type: lb.Add, Service: "shop", ID: fmt.Sprint("e", b.Status().Revision), Address: a.Address})
		}
	}

	b.Stop()
	b = testbed.Run(t, b.Config)
	for _, change := range changes[:5] {
		b.Send(testbed.Event(lb.Hold, "b"), testbed.Event(lb.Release, "b"))
		require.ErrorIs(t, try(change.make), lb.ErrReload, "%s, after a restart", change.name)
	}

	require.NoError(t, os.Remove(broken))
	b.Put("nudge", lb.Service{Name: "nudge"})
	for _, change := range changes {
		require.NoError(t, try(change.make), change.name)
	}
}

func TestRunFailsIfHAProxyCannotStart(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	c, err := lb.New(testbed.Complete(t, lb.Config{Listeners: []lb.Listener{{Name: "web", Bind: a.Address}}}))
	require.NoError(t, err)
	require.ErrorContains(t, c.Run(t.Context()), "listener web: cannot bind socket (Address already in use)")
	require.ErrorIs(t, c.Wait(t.Context(), 0), lb.ErrClosed)
}

func TestAGracefulStopFinishesWorkAndServesIdleClients(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	idle := traffic.Conn{Address: b.Address}
	lingering := traffic.Conn{Address: b.Address}
	defer lingering.Close()
	for _, client := range []*traffic.Conn{&idle, &lingering} {
		_, err := client.Do(traffic.Request{})
		require.NoError(t, err)
	}
	answer := b.HoldRequest(a)
	stopped := make(chan struct{})
	go func() { b.Stop(); close(stopped) }()
	testbed.Eventually(t, "the port has closed", func() bool { return b.Who("", "/") != "a" })

	response, err := idle.Do(traffic.Request{})
	require.NoError(t, err)
	assert.Equal(t, "a", response.Body, "there is no newer worker to hand it to")
	a.Release()
	assert.Equal(t, "a", <-answer)
	<-stopped
	_, err = b.ApplyContext(t.Context(), testbed.Event(lb.Stop, "a"))
	require.ErrorIs(t, err, lb.ErrClosed)
}
