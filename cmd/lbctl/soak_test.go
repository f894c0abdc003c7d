package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/admin"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// usage is what a process holds.
type usage struct{ kib, descriptors int }

func usageOf(t *testing.T, pid int) usage {
	_, rest, _ := strings.Cut(testbed.Read(t, fmt.Sprintf("/proc/%d/status", pid)), "VmRSS:")
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	require.NoError(t, err)
	return usage{kib: kib, descriptors: len(descriptors)}
}

// TestSoak restarts endpoints under load, and kills lbctl at random moments of
// the first half. One lbctl lives through the second, so that growth would show.
// With LBCTL_SOAK it runs for at least five minutes.
func TestSoak(t *testing.T) {
	restarts := 40
	kills := 4
	span := time.Duration(0)
	if os.Getenv("LBCTL_SOAK") != "" {
		restarts = 1500
		kills = 50
		span = 5 * time.Minute
	}
	apps := []*testbed.App{}
	names := []string{}
	for i := range 20 {
		names = append(names, fmt.Sprintf("e%02d", i))
		apps = append(apps, testbed.StartApp(t, names[i]))
	}
	s := newSite(t, strings.Replace(shopOf(apps...), "health: {type: none}", "retries: 0\n    health: {path: /healthz}", 1))
	s.start().AwaitAnswering(names...)
	master := s.status().HAProxy.Master
	client := admin.NewClient(s.path(".lbctl", "lbctl.sock"))
	defer client.Close()

	// A deploy script repeats a command that got no answer.
	insist := func(command func() error) {
		testbed.Eventually(t, "lbctl answers", func() bool { return command() == nil })
	}
	restart := func(app *testbed.App, run int) {
		insist(func() error {
			result, err := client.Drain(t.Context(), admin.Event{Type: "drain", Service: "shop", ID: app.Name}, func(drain.Result) {})
			assert.True(t, err != nil || result.Outcome == drain.Finished)
			return err
		})
		app.Restart()
		insist(func() error {
			_, err := client.Send(t.Context(), admin.Event{Type: "start", Service: "shop", ID: app.Name, Run: strconv.Itoa(run)})
			return err
		})
		insist(func() error {
			_, err := client.Endpoints(t.Context(), lb.Selector{Service: "shop", ID: app.Name}, testbed.Patience)
			return err
		})
	}

	stop := s.Load()
	began := time.Now()
	random := rand.New(rand.NewPCG(11, 12))
	killed := 0
	mostOld := 0
	done := 0
	var midway [2]usage
	for ; done < restarts || time.Since(began) < span; done++ {
		finished := make(chan struct{})
		go func() { defer close(finished); restart(apps[done%len(apps)], done) }()
		if killed < kills && done%(restarts/2/kills) == 0 {
			select {
			case <-finished:
			case <-time.After(time.Duration(random.IntN(150)) * time.Millisecond):
			}
			s.daemon.Kill()
			s.daemon = s.launch("run")
			killed++
		}
		<-finished
		status, err := client.Status(t.Context())
		mostOld = max(mostOld, status.HAProxy.OldWorkers)
		if done == restarts*3/4 {
			require.NoError(t, err)
			midway = [2]usage{usageOf(t, s.daemon.Process.Pid), usageOf(t, master)}
		}
	}
	end := [2]usage{usageOf(t, s.daemon.Process.Pid), usageOf(t, master)}
	tally := stop()

	s.AwaitAnswering(names...)
	assert.Equal(t, master, s.status().HAProxy.Master)
	assert.LessOrEqual(t, mostOld, 3)
	for i, who := range []string{"lbctl", "HAProxy's master"} {
		t.Logf("%s, three quarters through and at the end: %+v, %+v", who, midway[i], end[i])
		if span > 0 { // a short run has not warmed up
			assert.Less(t, end[i].kib, midway[i].kib*5/4, who)
			assert.Less(t, end[i].descriptors, midway[i].descriptors+8, who)
		}
	}
	t.Logf("in %s: %d restarts, %d kills, %d requests, %d failed, at most %d old workers", time.Since(began).Round(time.Second), done, killed, tally.Sent, tally.Failed, mostOld)
}
