package testbed

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/lb"
)

// Balancer is a running Controller on a real HAProxy.
type Balancer struct {
	*lb.Controller
	Front
	Config lb.Config
	Log    *Buffer
	// Stop ends Run, and waits for it.
	Stop func()
}

// Shop returns a service named "shop" that takes every request, with no health check.
func Shop(apps ...*App) lb.Service {
	shop := lb.Service{Name: "shop", Routes: []lb.Route{{}}, Health: lb.Health{Type: lb.HealthNone}}
	for _, app := range apps {
		shop.Endpoints = append(shop.Endpoints, app.Endpoint())
	}
	return shop
}

// Unusual returns a service that HAProxy can be given only by a reload.
func Unusual(name string) lb.Service { return lb.Service{Name: name, Snippet: "description unusual"} }

// Complete fills in what a config leaves out: a state folder, HAProxy, a listener named "web", and short intervals.
func Complete(t testing.TB, config lb.Config) lb.Config {
	t.Helper()
	if config.StateDir == "" {
		config.StateDir = Dir(t)
	}
	if config.HAProxy.Binary == "" {
		config.HAProxy.Binary = HAProxy(t)
	}
	if config.Listeners == nil {
		config.Listeners = []lb.Listener{{Name: "web", Bind: Address()}}
	}
	config.ReloadInterval = cmp.Or(config.ReloadInterval, 20*time.Millisecond)
	config.AuditInterval = cmp.Or(config.AuditInterval, 100*time.Millisecond)
	return config
}

// Serve runs a Controller on services, with every other setting as [Complete] has it.
func Serve(t testing.TB, services ...lb.Service) *Balancer {
	t.Helper()
	return Run(t, lb.Config{Services: services})
}

// Run runs a Controller until the test ends, and waits until it is ready.
func Run(t testing.TB, config lb.Config) *Balancer {
	t.Helper()
	b := Begin(t, config)
	require.NoError(t, b.Wait(Context(t), 0))
	return b
}

// Begin is Run without the wait.
func Begin(t testing.TB, config lb.Config) *Balancer {
	t.Helper()
	config = Complete(t, config)
	b := &Balancer{Front: Front{T: t}, Log: &Buffer{}}
	if len(config.Listeners) > 0 {
		b.Address = config.Listeners[0].Bind
	}
	log := logrus.New()
	log.SetOutput(b.Log)
	log.SetFormatter(&logrus.TextFormatter{TimestampFormat: "05.000", DisableQuote: true})
	config.Logger = log
	controller, err := lb.New(config)
	require.NoError(t, err)
	b.Controller = controller
	b.Config = config

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- controller.Run(ctx) }()
	b.Stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-stopped)
	})
	// Connections that the test left open must not hold up its end.
	t.Cleanup(func() {
		cancel()
		if !config.HAProxy.KeepRunning {
			stopHAProxy(t, config.StateDir)
		}
		b.Stop()
		if t.Failed() {
			text := b.Log.String()
			t.Logf("the controller logged:\n%s", text[max(len(text)-8000, 0):])
		}
	})
	return b
}

// Send applies events, and waits until they are live.
func (b *Balancer) Send(events ...lb.Event) {
	b.T.Helper()
	b.Live(b.ApplyContext(b.T.Context(), events...))
}

// Live requires that a change was accepted, and waits until it is live.
func (b *Balancer) Live(revision lb.Revision, err error) {
	b.T.Helper()
	require.NoError(b.T, err)
	require.NoError(b.T, b.Wait(Context(b.T), revision))
}

// Put replaces an owner's services, and waits until they are live.
func (b *Balancer) Put(owner string, services ...lb.Service) {
	b.T.Helper()
	b.Live(b.Owner(owner).ReplaceContext(b.T.Context(), lb.Snapshot{Services: services}))
}

// Endpoint returns the status of "service/id".
func (b *Balancer) Endpoint(name string) lb.EndpointStatus {
	service, id, _ := strings.Cut(name, "/")
	if found, err := b.Endpoints(lb.Selector{Service: service, ID: id}); err == nil {
		return found[0]
	}
	return lb.EndpointStatus{}
}

// Await waits until each "service/id" is in a state.
func (b *Balancer) Await(state lb.State, names ...string) {
	b.T.Helper()
	for _, name := range names {
		Eventually(b.T, name+" is "+string(state), func() bool { return b.Endpoint(name).State == state })
	}
}

// Traffic asks HAProxy about the endpoints of a service.
func (b *Balancer) Traffic(ctx context.Context, service string) ([]inspect.Traffic, error) {
	return inspect.New(lb.StoreOf(b.Controller)).Traffic(ctx, service)
}

// Records returns the history of one kind.
func (b *Balancer) Records(kind lb.Kind) []lb.Record {
	return slices.DeleteFunc(b.History(), func(r lb.Record) bool { return r.Kind != kind })
}

// Problems returns the present problems of one kind.
func (b *Balancer) Problems(kind lb.ProblemKind) []lb.Problem {
	return slices.DeleteFunc(b.Status().Problems, func(p lb.Problem) bool { return p.Kind != kind })
}

// AwaitProblem waits for a problem of one kind, and returns the first.
func (b *Balancer) AwaitProblem(kind lb.ProblemKind) lb.Problem {
	b.T.Helper()
	var found []lb.Problem
	Eventually(b.T, "there is a problem "+string(kind), func() bool {
		found = b.Problems(kind)
		return len(found) > 0
	})
	return found[0]
}

// Settle waits until no reload is pending.
func (b *Balancer) Settle() {
	b.T.Helper()
	Eventually(b.T, "no reload is pending", func() bool {
		s := b.Status()
		return s.HAProxy.PendingReload == "" && s.HAProxy.Worker == b.Worker()
	})
}

// Ask sends a command to the current worker behind the Controller's back.
func (b *Balancer) Ask(line string) string {
	b.T.Helper()
	reply, err := Ask(filepath.Join(b.Config.StateDir, "haproxy.sock"), line)
	require.NoError(b.T, err)
	return reply
}

// Worker returns the process id of the current worker, as that worker gives it.
func (b *Balancer) Worker() int { return WorkerOf(b.Config.StateDir) }

// File returns the text of a file in the state folder.
func (b *Balancer) File(name string) string {
	b.T.Helper()
	return Read(b.T, filepath.Join(b.Config.StateDir, name))
}
