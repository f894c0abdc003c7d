package simulation_test

import (
	"context"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// hangLookups makes each look-up last until its context ends, and returns a channel that tells when one has begun.
func hangLookups(c *lb.Controller) <-chan struct{} {
	begun := make(chan struct{}, 100)
	lb.StoreOf(c).Lookup = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
		begun <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return begun
}

func slowSnapshot() lb.Snapshot {
	return lb.Snapshot{Services: []lb.Service{{Name: "shop", Endpoints: []lb.Endpoint{{ID: "slow", Address: "slow.test:80"}}}}}
}

func TestACallWhoseContextEndsChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := lb.Config{StateDir: "/run/lbctl", Listeners: []lb.Listener{{Name: "web", Bind: "80"}}, Services: []lb.Service{{Name: "shop"}}}
		c, err := lb.NewOn(store.Options{}, config)
		require.NoError(t, err)
		hangLookups(c)
		add := lb.Event{Type: lb.Add, Service: "shop", ID: "slow", Address: "slow.test:80"}
		snapshot, team := slowSnapshot(), c.Owner("team")
		config.Services = snapshot.Services
		before := c.Status()
		for name, call := range map[string]func(context.Context) (err error){
			"Apply":        func(ctx context.Context) (err error) { _, err = c.ApplyContext(ctx, add); return },
			"Configure":    func(ctx context.Context) (err error) { _, err = c.ConfigureContext(ctx, config); return },
			"Preview":      func(ctx context.Context) (err error) { _, err = c.PreviewContext(ctx, config); return },
			"Sink.Apply":   func(ctx context.Context) (err error) { _, err = team.ApplyContext(ctx, add); return },
			"Sink.Replace": func(ctx context.Context) (err error) { _, err = team.ReplaceContext(ctx, snapshot); return },
			"Sink.Preview": func(ctx context.Context) (err error) { _, err = team.PreviewContext(ctx, snapshot); return },
			"Sink.ReplaceEndpoints": func(ctx context.Context) (err error) {
				_, err = team.ReplaceEndpointsContext(ctx, "shop", snapshot.Services[0].Endpoints)
				return
			},
			"a fleet's entry": func(ctx context.Context) (err error) {
				_, err = lb.StoreOf(c).ApplyEntries(ctx, []replica.Entry{{Position: replica.Position{Sequence: 1}, Events: []lb.Event{add}}}, false)
				return
			},
		} {
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			require.ErrorIs(t, call(ctx), context.DeadlineExceeded, name)
			cancel()
			assert.Equal(t, time.Second, time.Since(began), name)
			assert.Equal(t, before, c.Status(), name)
		}
		assert.Zero(t, lb.StoreOf(c).Position(), "the entry was not passed over")
	})
}

// A lock that was held over the look-up would stop the clock for good, and the test with it.
func TestNothingWaitsBehindALookUp(t *testing.T) {
	simulate(t, func(m *machine) {
		sink := m.sink("platform")
		synctest.Wait()
		begun := hangLookups(m.c)
		slow := m.config
		slow.Sources = []lb.Source{platform{m.life}}
		quick := slow
		slow.Services = slowSnapshot().Services

		var calls sync.WaitGroup
		defer calls.Wait()
		ctx, cancel := context.WithCancel(m.t.Context())
		defer cancel()
		calls.Go(func() { _, _ = sink.ReplaceContext(ctx, slowSnapshot()) })
		calls.Go(func() { _, _ = m.c.ConfigureContext(ctx, slow) })
		<-begun
		<-begun

		began := time.Now()
		assert.Len(t, m.c.Status().Sources, 1)
		_, err := m.c.ConfigureContext(m.t.Context(), quick)
		require.NoError(t, err)
		sink.Fail(assert.AnError)
		assert.Zero(t, time.Since(began))
	})
}

// hookFunc calls a function for each line that is logged.
type hookFunc func(*logrus.Entry)

func (hookFunc) Levels() []logrus.Level { return logrus.AllLevels }

func (h hookFunc) Fire(e *logrus.Entry) error {
	h(e)
	return nil
}

func TestALogHookMayCallTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, _ := test.NewNullLogger()
		config := lb.Config{StateDir: "/sim", Listeners: []lb.Listener{{Name: "web", Bind: "80"}}, HAProxy: lb.HAProxy{KeepRunning: true}, Logger: logger}
		m := newMachine(t, config, 0)
		defer m.shutDown()
		sink := m.sink("platform")
		config.Sources = []lb.Source{platform{m.life}}
		time.Sleep(time.Second)

		seen := make(chan []lb.Problem, 100)
		logger.AddHook(hookFunc(func(*logrus.Entry) {
			if _, err := m.c.ConfigureContext(t.Context(), config); err != nil {
				t.Error(err)
			}
			seen <- m.c.Status().Problems
		}))
		sink.Fail(assert.AnError)
		assert.Equal(t, lb.ProblemSourceFailing, (<-seen)[0].Kind)
		_, err := sink.ReplaceContext(t.Context(), ports(1))
		require.NoError(t, err)
		assert.Empty(t, <-seen)
		time.Sleep(time.Minute)
	})
}
