package lifecycle_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// serveOnSocket answers with a name, and returns its address.
func serveOnSocket(t *testing.T, name string) string {
	path := testbed.Dir(t) + "/app.sock"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	require.NoError(t, err)
	answer := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }
	server := &http.Server{Handler: http.HandlerFunc(answer), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "unix:" + path
}

func TestEndpointsOnUnixSockets(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	at := func(id, address string) lb.Event {
		return lb.Event{Type: lb.Add, Service: "shop", ID: id, Address: address}
	}
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{testbed.CheckedShop(a)}})
	b.Await(lb.Serving, "shop/a")
	stop := b.Load()
	b.Send(at("u", serveOnSocket(t, "first")), at("none", "unix:/nowhere.sock"))
	b.AwaitAnswering("a", "first")
	b.Send(at("u", serveOnSocket(t, "second")))
	b.AwaitAnswering("a", "second")
	b.Await(lb.Serving, "shop/u")
	assert.Zero(t, b.Status().HAProxy.Reloads)

	result, err := b.Drain(testbed.Context(t), lb.Selector{Service: "shop", ID: "u"}, lb.DrainOptions{})
	require.NoError(t, err)
	assert.Equal(t, drain.Finished, result.Outcome)
	assert.Equal(t, []string{"a"}, b.Answering())
	b.Send(testbed.Event(lb.Start, "u"))
	b.Settle()
	b.Stop()
	b = testbed.Run(t, b.Config)
	b.AwaitAudit()
	b.Await(lb.Serving, "shop/u")
	assert.Equal(t, []string{"a", "second"}, b.Answering())
	assert.Zero(t, b.Status().HAProxy.Reloads)
	assert.NotContains(t, fmt.Sprint(b.Records(lb.KindRepaired)), "shop/")
	b.Send(at("u", other.Address))
	b.AwaitAnswering("a", "b")
	stop()

	why, err := b.Explain(t.Context(), "shop/none")
	require.NoError(t, err)
	assert.Contains(t, why[0].Cure, "curl -i --unix-socket /nowhere.sock ")
	_, err = b.ApplyContext(t.Context(), at("bad", "unix:/a b;shutdown"))
	assert.ErrorContains(t, err, "is not the full path of a socket")
}
