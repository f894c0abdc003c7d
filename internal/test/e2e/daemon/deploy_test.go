package daemon_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

const checkedShop = "services: [{name: shop, routes: [{listener: web}], retries: 0, health: {path: /healthz, timeout: 10s}}]\n"

func pair(app *testbed.App) string { return app.Name + "=" + app.Address }

// newPair returns two members of a fleet, with the same config.
func newPair(t *testing.T, lines string) (one, two *e2e.Site) {
	etcd := testbed.StartEtcd(t)
	const member = "fleet: {name: edge, member: %s, etcd: [%q]}\n"
	one = e2e.NewSite(t, lines+fmt.Sprintf(member, "one", etcd.URL)).Start()
	two = &e2e.Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	two.Configure(lines + fmt.Sprintf(member, "two", etcd.URL))
	two.Start()
	testbed.Eventually(t, "both have joined", func() bool { return len(one.Status().Fleet.Members) == 2 })
	return one, two
}

func TestADeployReplacesEndpointsOnAWholeFleetOrChangesNothing(t *testing.T) {
	one, two := newPair(t, checkedShop)
	a, b, c, sick := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c"), testbed.StartApp(t, "sick")
	sick.Sick.Store(true)
	one.Run(0, "deploy", "shop", pair(a))
	stop := two.Load()

	assert.Contains(t, one.Run(0, "deploy", "shop", pair(b)), "shop is deployed: 1 serving, 1 removed")
	a.Kill()
	assert.Equal(t, []string{"b"}, two.Answering())
	assert.Contains(t, one.Run(0, "deploy", "shop", pair(b), "--json"), `"removed": []`)

	out := one.Run(1, "deploy", "shop", pair(c), pair(sick), "--timeout", "2s")
	assert.Regexp(t, "(?s)nothing was deployed: .*shop/sick is still", out)
	slow := one.Launch("deploy", "shop", pair(b), pair(sick))
	testbed.Eventually(t, "it waits", func() bool { return strings.Contains(slow.Output(), "waiting until they serve") })
	slow.Signal(os.Interrupt)
	assert.Equal(t, 1, slow.ExitCode(t))
	assert.Equal(t, []string{"b"}, two.IDs("shop"))
	assert.Zero(t, sick.Served.Load())
	stop()

	assert.Contains(t, one.Run(2, "deploy", "shop", "b="+c.Address), "give that a new id")
	assert.Contains(t, one.Run(2, "deploy", "shop", "c=nowhere"), "address")
	assert.Contains(t, one.Run(2, "deploy", "shoop", pair(c)), `did you mean "shop"`)
	assert.Contains(t, one.Run(2, "deploy", "shop"), "give either")
	assert.Contains(t, one.Run(0, "wait", "shop"), "shop has 1 of 1 serving")
	assert.Contains(t, one.Run(1, "wait", "shop", "--serving", "2", "--timeout", "100ms"), "after 100ms, shop has 1 of 2 serving")
}

func TestShiftsMaintenanceAndARestoreReachAWholeFleet(t *testing.T) {
	one, two := newPair(t, strings.Replace(checkedShop, "]\n", ", {name: next}]\n", 1))
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	one.Run(0, "deploy", "shop", pair(a))
	assert.Contains(t, one.Run(1, "shift", "shop", "next=100"), "next has nothing serving")
	one.Run(0, "deploy", "next", pair(b))
	assert.Contains(t, one.Run(0, "shift", "shop", "next=100%"), "shop is shifted: 100% to next")
	assert.Equal(t, []string{"b"}, two.Answering())
	assert.Regexp(t, `web +\*/ \(prefix\) +shop +config +shop 0%, next 100%`, two.Run(0, "routes"))
	one.Run(0, "backup", "state.backup")
	info, err := os.Stat(one.Path("state.backup"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	testbed.Write(t, one.Path("page.html"), "\xff\xfeh\x00i\x00") // UTF-16
	one.Run(0, "maintenance", "shop", "on", "--page", "page.html")
	assert.Equal(t, "hi", two.Do(traffic.Request{}).Body)
	assert.Contains(t, two.Run(0, "status"), "shop is in maintenance")
	two.ShutDown()
	require.NoError(t, os.RemoveAll(two.Path(".lbctl")))
	two.Start()
	testbed.Eventually(t, "a member that lost its state has it again", func() bool { return two.Do(traffic.Request{}).Body == "hi" })

	one.Run(0, "shift", "shop", "--undo")
	one.Run(0, "remove", "next/b")
	one.Run(0, "restore", "state.backup")
	two.AwaitAnswering("b")
	assert.Len(t, two.Status().Fleet.Members, 2)
}

func TestDrainAndHoldSayWhatTheyReach(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf(a, b)).Start()
	out := s.Run(0, "hold", "shop/a", "--reason", "its disk is full")
	assert.NotContains(t, out, "warning")
	assert.Contains(t, s.Run(0, "status"), ": its disk is full")
	assert.Contains(t, s.Run(0, "drain", "shop/b"), "warning: this takes the last serving endpoint of shop")
	assert.Contains(t, s.Run(0, "hold", "--node", "nowhere"), "warning: node nowhere matches no endpoint")
}

func TestAWaitThatGivesUpSaysWhatTheCheckMet(t *testing.T) {
	s := e2e.NewSite(t, "services: [{name: shop, routes: [{}]}]").Start()
	closed := testbed.Address()
	for _, command := range [][]string{{"add", "shop/a", closed, "--wait"}, {"deploy", "shop", "b=" + closed}} {
		assert.Regexp(t, "(?s)at "+closed+", .*Connection refused.*Cure: ", s.Run(1, append(command, "--timeout", "3s")...))
	}

	s.Configure("servcies: []")
	testbed.Eventually(t, "a broken file is reported", func() bool { return strings.Contains(fmt.Sprint(s.Status().Problems), "will not start") })
}
