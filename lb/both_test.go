package lb_test

import (
	"bufio"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// An either is a Controller on real HAProxy or on lbtest's. A table that passes on both shows that the two agree.
type either interface {
	// Reply takes a request as "PUT shop.test/a". It returns the id of the endpoint that gets it, or else the status.
	Reply(line string, header ...string) string
	// Send applies events, and waits until they are live.
	Send(events ...lb.Event)
	// SetHealthy decides whether an App's health checks pass.
	SetHealthy(app *testbed.App, healthy bool)
	// AwaitAnswering waits until requests go to just these endpoints, or get this status.
	AwaitAnswering(ids ...string)
	// Reloads counts the reloads so far, once none is pending.
	Reloads() int
}

// onBoth runs a check on some services twice. Each endpoint must be an App, whose name is its id.
func onBoth(t *testing.T, services []lb.Service, check func(*testing.T, either)) {
	t.Run("lbtest", func(t *testing.T) {
		listeners := []lb.Listener{{Name: "web", Bind: "80"}, {Name: "other", Bind: "8080"}} // lbtest goes by the port in Host
		synctest.Test(t, func(t *testing.T) {
			check(t, inMemory{lbtest.New(t, lb.Config{Listeners: listeners, Services: services}), t})
		})
	})
	t.Run("haproxy", func(t *testing.T) { check(t, onHAProxy{testbed.Serve(t, services...)}) })
}

type onHAProxy struct{ *testbed.Balancer }

func (onHAProxy) SetHealthy(app *testbed.App, healthy bool) { app.Sick.Store(!healthy) }

func (b onHAProxy) Reloads() int {
	b.Settle()
	return b.Status().HAProxy.Reloads
}

type inMemory struct {
	*lbtest.Balancer
	t *testing.T
}

func (b inMemory) Reply(line string, header ...string) string {
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(testbed.Call{Line: line, Header: header}.Head())))
	require.NoError(b.t, err, line)
	request.RemoteAddr = "127.0.0.1:1"
	answer := b.Do(request)
	if answer.Status != http.StatusOK {
		return strconv.Itoa(answer.Status)
	}
	return strings.Join(b.idsAt(answer.Addresses), " ")
}

func (b inMemory) idsAt(addresses []string) (ids []string) {
	for _, s := range b.Status().Services {
		for _, e := range s.Endpoints {
			if slices.Contains(addresses, e.Address) {
				ids = append(ids, e.ID)
			}
		}
	}
	return ids
}

func (b inMemory) Send(events ...lb.Event) {
	revision, err := b.ApplyContext(b.t.Context(), events...)
	require.NoError(b.t, err)
	require.NoError(b.t, b.Wait(b.t.Context(), revision))
}

func (b inMemory) SetHealthy(app *testbed.App, healthy bool) {
	b.Balancer.SetHealthy(app.Address, healthy)
}

func (b inMemory) AwaitAnswering(ids ...string) {
	want := strings.Join(ids, " ")
	testbed.Eventually(b.t, "requests go to "+want, func() bool { return b.Reply("shop.test/") == want })
}
