package lifecycle_test

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// A sayer is a source that fails until it has a snapshot to report.
type sayer struct{ snapshot atomic.Pointer[lb.Snapshot] }

func (*sayer) Name() string { return "platform" }

func (s *sayer) Run(ctx context.Context, sink lb.Sink) error {
	snapshot := s.snapshot.Load()
	if snapshot == nil {
		return assert.AnError
	}
	_, err := sink.ReplaceContext(ctx, *snapshot)
	<-ctx.Done()
	return err
}

func saying(services ...lb.Service) *sayer {
	s := &sayer{}
	s.snapshot.Store(&lb.Snapshot{Services: services})
	return s
}

func TestRequestsWaitAfterAColdStartOnlyUntilTheSourceHasSpoken(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	source := saying(testbed.Shop(a))
	b := testbed.Run(t, lb.Config{Sources: []lb.Source{source}})
	b.AwaitAnswering("a")
	b.Stop()
	snapshot := source.snapshot.Swap(nil)
	b = testbed.Run(t, b.Config)
	answers := begin(b, testbed.Call{Line: "x/"})
	values := func() string { return b.Ask("show map " + filepath.Join(b.Config.StateDir, rules.ValueMap)) }
	require.Regexp(t, `shop\|wait [1-9]`, values())

	source.snapshot.Store(snapshot)
	assert.Equal(t, "a", answers()[0].Body)
	assert.NotRegexp(t, `shop\|wait [1-9]`, values(), "it was released, and has not sat out its time")
}

func TestAnAttachedHAProxyThatStartsAfterLbctlHasNoUnconfirmedAddress(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	s := testbed.NewSystem(t, false)
	shop := patientShop(0, a)
	b := testbed.Begin(t, lb.Config{HAProxy: lb.HAProxy{MasterSocket: s.Socket}, Sources: []lb.Source{saying(shop)}})
	b.AwaitProblem(lb.ProblemHAProxyUnreachable)
	ours := filepath.Join(b.Config.StateDir, "haproxy.cfg")
	process := s.Start("-f", ours)
	b.Await(lb.Serving, "shop/a")
	b.Settle()
	b.Stop()
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)

	b.Config.Sources = []lb.Source{&sayer{}}
	b = testbed.Begin(t, b.Config)
	b.AwaitProblem(lb.ProblemHAProxyUnreachable)
	b.Stop() // so that HAProxy has only the files
	defer s.Start("-f", ours).Signal(syscall.SIGTERM)
	b.AwaitAnswering("503")
	assert.Zero(t, a.Served.Load())

	b = testbed.Run(t, b.Config)
	assert.Equal(t, "503", b.Who("", "/"))
	b.Send(testbed.Event(lb.Start, "a"))
	b.AwaitAnswering("a")
}
