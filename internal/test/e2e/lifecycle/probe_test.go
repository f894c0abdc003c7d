package lifecycle_test

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// One whose socket is full answers no probe, and uses too little CPU to show. It must not be taken for frozen.
func TestTheKernelShowsThatAQuietWorkerWakes(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	shop := testbed.Shop(a)
	shop.Health = lb.Health{Interval: 100 * time.Millisecond}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, HAProxy: lb.HAProxy{KeepRunning: true}, Snippets: lb.Snippets{Global: "nbthread 1"}})
	worker := b.Worker()
	b.Stop()
	for range 20 {
		before := new(haproxy.Process).Inspect(worker).Work
		require.Eventually(t, func() bool { return new(haproxy.Process).Inspect(worker).Work > before }, 5*time.Second, 10*time.Millisecond)
	}
}

func TestTheKernelTellsABusyProcessFromAStoppedOne(t *testing.T) {
	t.Parallel()
	spinner := testbed.Launch(t, exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done"))
	defer spinner.Kill()
	inspect := func() haproxy.Activity { return new(haproxy.Process).Inspect(spinner.Process.Pid) }
	first := inspect()
	assert.True(t, first.Known)
	testbed.Eventually(t, "it works", func() bool { return inspect().Runnable && inspect().Work > first.Work })
	spinner.Signal(syscall.SIGSTOP)
	testbed.Eventually(t, "it is stopped", func() bool { return inspect().Stopped && !inspect().Runnable })
}
