package daemon_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// startLoad sends some hundreds of requests a second, of which some may fail.
func startLoad(s *e2e.Site) *traffic.Load {
	load := traffic.Start(s.Address, 4, 5*time.Millisecond, 2*testbed.Patience)
	s.T.Cleanup(func() { load.Stop() })
	return load
}

func TestAWorseReleaseIsTakenBackWithItsEvidence(t *testing.T) {
	t.Parallel()
	for evidence, spoil := range map[string]func(*testbed.App){
		"got a 5xx":        func(a *testbed.App) { a.Broken.Store(true) },
		"were slower than": func(a *testbed.App) { a.Delay.Store(int64(400 * time.Millisecond)) },
	} {
		t.Run(evidence, func(t *testing.T) {
			s := e2e.NewSite(t, checkedShop).Start()
			apps := testbed.SomeApps(t, "old", "good", "bad")
			spoil(apps[2])
			s.Run(0, "deploy", "shop", pair(apps[0]))
			load := startLoad(s)

			out := s.Run(1, "deploy", "shop", pair(apps[1]), pair(apps[2]))
			tally := load.Stop()
			t.Logf("%d of %d requests failed", tally.Failed, tally.Sent)
			assert.Contains(t, out, "the new release is worse than the old, and was taken back")
			assert.Contains(t, out, evidence)
			assert.LessOrEqual(t, tally.Failed, 50)
			assert.Equal(t, []string{"old"}, s.IDs("shop"))
			assert.Contains(t, s.Run(1, "rollback", "shop"), "has no earlier release on record")
		})
	}
}

func TestAFaultThatTheOldReleaseSharesStopsNoDeploy(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	a, b := testbed.TwoApps(t)
	s.Run(0, "deploy", "shop", pair(a))
	a.Broken.Store(true)
	b.Broken.Store(true)
	startLoad(s)
	assert.Contains(t, s.Run(0, "deploy", "shop", pair(b)), "shop is deployed")
}

func TestASlowCanaryGivesEachShareThroughAReload(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	a, b := testbed.TwoApps(t)
	s.Run(0, "deploy", "shop", pair(a))
	stop := s.Load()
	canary := s.Launch("deploy", "shop", pair(b), "--steps", "20", "--watch", "1h")
	testbed.Eventually(t, "it has a share", func() bool { return b.Served.Load() > 0 })
	for _, step := range []string{"status", "reload"} {
		s.Run(0, step)
		old, fresh := a.Served.Load(), b.Served.Load()
		testbed.Eventually(t, "there are enough requests", func() bool { return a.Served.Load() > old+800 })
		old, fresh = a.Served.Load()-old, b.Served.Load()-fresh
		assert.InDelta(t, 0.2, float64(fresh)/float64(old+fresh), 0.03)
	}

	canary.Signal(os.Interrupt)
	assert.Equal(t, 1, canary.ExitCode(t))
	assert.Equal(t, []string{"a"}, s.IDs("shop"))
	stop()
	assert.Contains(t, s.Run(2, "deploy", "shop", pair(b), "--steps", "50,10"), "must be rising percentages")
	assert.Contains(t, s.Run(2, "deploy", "shop", pair(b), "--watch", "0s"), "--watch must be more than 0")
}

func TestAFleetRollsBackReleaseByRelease(t *testing.T) {
	one, two := newPair(t, checkedShop)
	apps := testbed.SomeApps(t, "v1", "v2", "v3", "bad")
	began := time.Now()
	for _, app := range apps[:3] {
		one.Run(0, "deploy", "shop", pair(app))
	}
	t.Logf("three deploys with no traffic took %s", time.Since(began))
	one.Run(0, "backup", "state.backup")

	t.Log("Only the other member has the traffic that shows a fault.")
	apps[3].Broken.Store(true)
	load := startLoad(two)
	assert.Regexp(t, "(?s)was taken back: .*got a 5xx", one.Run(1, "deploy", "shop", pair(apps[3])))
	assert.LessOrEqual(t, load.Stop().Failed, 50)

	two.ShutDown()
	require.NoError(t, os.RemoveAll(two.Path(".lbctl")))
	two.Start().AwaitAnswering("v3")
	stop := one.Load()
	assert.Contains(t, two.Run(0, "rollback", "shop"), "shop is rolled back: 1 serving, 1 removed")
	assert.Equal(t, []string{"v2"}, one.Answering())

	apps[0].Sick.Store(true)
	assert.Contains(t, one.Run(1, "rollback", "shop", "--timeout", "1s"), "shop/v1 is still")
	assert.Equal(t, []string{"v2"}, two.IDs("shop"))
	apps[0].Sick.Store(false)
	one.Run(0, "rollback", "shop")
	assert.Equal(t, []string{"v1"}, two.Answering())
	assert.Contains(t, one.Run(1, "rollback", "shop"), "has no earlier release on record")
	stop()

	one.Run(0, "restore", "state.backup")
	two.Run(0, "rollback", "shop")
	assert.Equal(t, []string{"v2"}, one.IDs("shop"))
}

func TestEarlierReleasesOutliveTheDaemon(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	a, b := testbed.TwoApps(t)
	s.Run(0, "deploy", "shop", pair(a))
	s.Run(0, "deploy", "shop", pair(b), "--steps", "100")
	s.ShutDown()
	s.Start().Run(0, "rollback", "shop")
	assert.Equal(t, []string{"a"}, s.Answering())
	assert.Contains(t, s.Run(2, "rollback", "shoop"), "unknown service")
}

func TestStatusAndMetricsShowPercentiles(t *testing.T) {
	a, _ := testbed.TwoApps(t)
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()
	s.Spread("", 8)
	a.Delay.Store(int64(time.Second + 100*time.Millisecond))
	s.Spread("", 2)

	const histogram = "service_duration_seconds_"
	testbed.Eventually(t, "all are counted", func() bool { return s.Metric(histogram+`count{service="shop"}`) == 10 })
	assert.InDelta(t, 8, s.Metric(histogram+`bucket{service="shop",le="1"}`), 0)
	out := s.AwaitOutput("LAST MINUTE", "status")
	_, table, _ := strings.Cut(out, "LAST MINUTE")
	assert.Regexp(t, `(?s)P50 +P95 +P99.*shop +10 .* \S+[mµ]s +[\d.]+s +[\d.]+s`, table)
}

func TestAServiceHasOneDeployAtATime(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	apps := testbed.SomeApps(t, "v1", "v2", "v3", "v4")
	s.Run(0, "deploy", "shop", pair(apps[0]))
	s.Run(0, "deploy", "shop", pair(apps[1]), "--steps", "100")
	stop := s.Load()
	canary := s.Launch("deploy", "shop", pair(apps[2]), "--watch", "1h")
	testbed.Eventually(t, "it has a share", func() bool { return apps[2].Served.Load() > 0 })

	for _, rival := range []string{"rollback shop", "deploy shop " + pair(apps[2]), "deploy shop --steps 100 " + pair(apps[3])} {
		assert.Contains(t, s.Run(1, strings.Fields(rival)...), "another deploy of shop is under way")
	}
	assert.Contains(t, s.Run(0, "status"), "it is on trial")

	t.Log("A deploy whose new endpoints someone removes leaves the old ones.")
	s.Run(0, "remove", "shop/v3")
	assert.NotZero(t, canary.ExitCode(t))
	assert.Equal(t, []string{"v2"}, s.IDs("shop"))
	s.Run(0, "rollback", "shop")
	assert.Equal(t, []string{"v1"}, s.IDs("shop"))
	stop()
}

func TestWhatAKilledDeployHasLeftIsStillUntried(t *testing.T) {
	t.Parallel()
	for _, next := range []string{"deploy", "rollback"} {
		t.Run(next, func(t *testing.T) {
			s := e2e.NewSite(t, checkedShop).Start()
			apps := testbed.SomeApps(t, "v0", "v1", "v2")
			s.Run(0, "deploy", "shop", pair(apps[0]))
			s.Run(0, "deploy", "shop", pair(apps[1]), "--steps", "100")
			startLoad(s)
			killed := s.Launch("deploy", "shop", pair(apps[2]), "--watch", "1h")
			testbed.Eventually(t, "it has a share", func() bool { return apps[2].Served.Load() > 0 })
			killed.Kill()
			testbed.Eventually(t, "its trial has run out", func() bool {
				return !slices.ContainsFunc(s.Endpoints(), func(e lb.EndpointStatus) bool { return strings.Contains(e.Reason, "trial") })
			})

			if next == "deploy" {
				again := s.Launch("deploy", "shop", pair(apps[2]), "--watch", "1h")
				testbed.Eventually(t, "it is tried again", func() bool { return strings.Contains(again.Output(), "get 10%") })
				apps[2].Broken.Store(true)
				assert.Equal(t, 1, again.ExitCode(t))
			} else {
				apps[1].Sick.Store(true)
				s.AwaitOutput("down", "status")
				s.Run(1, "rollback", "shop", "--timeout", "1s") // and records no release
				apps[1].Sick.Store(false)
				s.Run(0, "rollback", "shop")
			}
			assert.Equal(t, []string{"v1"}, s.IDs("shop"))
			s.Run(0, "rollback", "shop")
			assert.Equal(t, []string{"v0"}, s.IDs("shop"))
		})
	}
}

func TestARollbackLeavesOutWhatWasHeldOrABackup(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	apps := testbed.SomeApps(t, "a", "held", "sorry", "next")
	const endpoints = "services: [{name: shop, endpoints: [{id: a, address: %q}, {id: held, address: %q}, {id: sorry, address: %q, backup: true}]}]"
	s.Apply(0, "team", "team.yaml", fmt.Sprintf(endpoints, apps[0].Address, apps[1].Address, apps[2].Address))
	s.Run(0, "hold", "shop/held")
	s.Run(0, "deploy", "shop", pair(apps[3]), "--owner", "team", "--steps", "100")
	s.Run(0, "rollback", "shop")
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestAReleaseThatAnswersNoneOfAFewRequestsIsTakenBack(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	a, b := testbed.TwoApps(t)
	s.Run(0, "deploy", "shop", pair(a))
	b.Broken.Store(true)
	deploy := s.Launch("deploy", "shop", pair(b), "--steps", "50")
	testbed.Eventually(t, "it has had two requests", func() bool {
		s.Who("", "/")
		return b.Served.Load() == 2
	})
	assert.Equal(t, 1, deploy.ExitCode(t))
	assert.Contains(t, deploy.Output(), "2 requests failed")
}

func TestAReleaseThatIsOnlySomewhatSlowerIsNotEjectedFromItsTrial(t *testing.T) {
	s := e2e.NewSite(t, checkedShop).Start()
	a, b := testbed.TwoApps(t)
	s.Run(0, "deploy", "shop", pair(a))
	b.Delay.Store(int64(80 * time.Millisecond))
	startLoad(s)
	assert.Regexp(t, `they had [1-9]\d+ requests, of which 0 failed`, s.Run(0, "deploy", "shop", pair(b), "--steps", "50", "--watch", "4s"))
}
