package testbed

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// RequireHandOff has an idle client on an old worker send a request, after "a" has been stopped.
func (b *Balancer) RequireHandOff() {
	idle := traffic.Conn{Address: b.Address}
	defer idle.Close()
	_, err := idle.Do(traffic.Request{})
	require.NoError(b.T, err)
	b.Send(Event(lb.Stop, "b"))
	b.ForceReload("a") // the old worker has only "a"
	b.Send(Event(lb.Start, "b"), Event(lb.Stop, "a"))
	response, err := idle.Do(traffic.Request{})
	require.NoError(b.T, err)
	require.Equal(b.T, "b", response.Body)
	b.Send(Event(lb.Start, "a"))
	b.Settle()
}

// HoldRequest leaves a request in flight on an App, which must be the only one serving. Its answer comes on the channel.
func (b *Balancer) HoldRequest(app *App) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- b.Who("", "/hold") }()
	Eventually(b.T, "the request has arrived", func() bool { return app.Holding.Load() > 0 })
	return answer
}

// BeginDrain returns once the drain has counted work in flight. Its result comes on the channel.
func (b *Balancer) BeginDrain(id string, options lb.DrainOptions) <-chan drain.Result {
	results := make(chan drain.Result, 1)
	ctx := Context(b.T)
	go func() {
		result, err := b.Drain(ctx, InShop(id), options)
		assert.NoError(b.T, err)
		results <- result
	}()
	Eventually(b.T, "the drain has counted", func() bool { return b.Endpoint("shop/"+id).InFlight > 0 })
	return results
}

// ForceReload re-adds an endpoint, and waits for the reload.
func (b *Balancer) ForceReload(id string) {
	b.T.Helper()
	worker := b.Worker()
	b.Send(Event(lb.Stop, id), Event(lb.Start, id))
	b.Settle()
	require.NotEqual(b.T, worker, b.Worker())
}

// ReloadCauses has the causes of a reload. Each function returns when its reload is over, and none touches the service "shop".
var ReloadCauses = map[string]func(b *Balancer){
	"forced": func(b *Balancer) {
		// A new id each time, or the reloads would be spaced out for flapping.
		other := lb.Event{Type: lb.Add, Service: "other", ID: fmt.Sprint("e", b.Status().Revision), Address: "127.0.0.1:1"}
		again := other
		again.Run = "2"
		b.Put("others", lb.Service{Name: "other", Health: lb.Health{Type: lb.HealthNone}})
		b.Send(other, again)
		b.Settle()
	},
	"an unusual service": func(b *Balancer) {
		b.Put("team", Unusual(fmt.Sprint("service-", b.Status().Revision)))
	},
	"someone else's": func(b *Balancer) {
		before := b.Status().HAProxy
		require.NoError(b.T, syscall.Kill(before.Master, syscall.SIGUSR2))
		Eventually(b.T, "their reload is noticed", func() bool { return b.Status().HAProxy.Worker != before.Worker })
	},
}

// KeepBusy starts clients that never pause. The function that it returns stops them, and requires that no request failed.
func (b *Balancer) KeepBusy(clients int, r traffic.Request) (stop func()) {
	ctx, cancel := context.WithTimeout(b.T.Context(), 4*Patience)
	var group sync.WaitGroup
	var failed atomic.Int64
	for range clients {
		group.Go(func() {
			conn := traffic.Conn{Address: b.Address}
			defer conn.Close()
			for ctx.Err() == nil {
				if response, err := conn.Do(r); err != nil || response.Status != http.StatusOK {
					failed.Add(1)
					wake.Pause(ctx, 10*time.Millisecond)
				}
			}
		})
	}
	return func() {
		cancel()
		group.Wait()
		assert.Zero(b.T, failed.Load(), "failed requests")
	}
}

// AwaitChecks waits until an App has had some more health checks.
func AwaitChecks(t *testing.T, app *App) {
	checks := app.Checks.Load()
	Eventually(t, "it has been checked", func() bool { return app.Checks.Load() >= checks+3 })
}

// BeginLoad returns once a check or a load is being held at a gate, with the revision that it is for.
func (b *Balancer) BeginLoad(gate Gate) lb.Revision {
	gate.Shut()
	revision, err := b.Owner("others").ReplaceContext(b.T.Context(), lb.Snapshot{Services: []lb.Service{Unusual("slow")}})
	require.NoError(b.T, err)
	gate.AwaitLoad()
	return revision
}

// AwaitAudit returns when the audit has run again, which is longer than a reload would have waited.
func (b *Balancer) AwaitAudit() {
	b.T.Helper()
	routes := filepath.Join(b.Config.StateDir, "maps", b.Config.Listeners[0].Name+".map")
	b.AwaitRepair("add map " + routes + " canary.test/ nowhere")
}

// AwaitRepair sends HAProxy a command that causes drift, and returns when a repair is on record.
func (b *Balancer) AwaitRepair(command string) {
	b.T.Helper()
	repairs := len(b.Records(lb.KindRepaired))
	b.Ask(command)
	Eventually(b.T, "the audit has run", func() bool { return len(b.Records(lb.KindRepaired)) > repairs })
}

// ReloadBy forces a reload, by a re-add of an endpoint that has its service's name.
func (b *Balancer) ReloadBy(name string) {
	b.T.Helper()
	worker := b.Worker()
	b.Send(lb.Event{Type: lb.Stop, Service: name, ID: name}, lb.Event{Type: lb.Start, Service: name, ID: name})
	b.Settle()
	b.Await(lb.Serving, name+"/"+name)
	require.NotEqual(b.T, worker, b.Worker())
}

// Throughout runs a check on services that come by the socket, after a forced reload, while lbctl is stopped, and after its
// restart. The first service must have an endpoint of its own name, and gets the default health check.
func Throughout(t *testing.T, services []lb.Service, check func(b *Balancer, running bool)) {
	t.Helper()
	services[0].Health = lb.Health{}
	b := Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}})
	b.Put("test", services...)
	b.Await(lb.Serving, services[0].Name+"/"+services[0].Name)
	check(b, true)
	b.ReloadBy(services[0].Name)
	check(b, true)

	worker := b.Worker()
	b.Stop()
	check(b, false)
	b = Run(t, b.Config)
	b.Settle()
	check(b, true)
	require.Equal(t, worker, b.Worker(), "a restart of lbctl reloads nothing")
	require.Empty(t, b.Status().Problems)
}

// Servers returns the names that HAProxy has in a backend.
func (b *Balancer) Servers(backend string) (names []string) {
	for row := range strings.Lines(b.Ask("show servers state " + backend)) {
		if fields := strings.Fields(row); len(fields) > 4 && fields[1] == backend {
			names = append(names, fields[3])
		}
	}
	return names
}
