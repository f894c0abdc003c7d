package docker_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/docker"
)

func TestMain(m *testing.M) {
	testbed.Isolate()
	goleak.VerifyTestMain(m)
}

const shop = "-l lbctl.service=shop -l lbctl.listener=web -l lbctl.health.interval=500ms -l lbctl.health.timeout=10s "

var three = []string{"w1", "w2", "w3"}

func engine(t *testing.T) *testbed.Docker {
	t.Parallel()
	return testbed.StartDocker(t)
}

func follow(t *testing.T, d *testbed.Docker, options docker.Options) *testbed.Balancer {
	options.Host = d.Host
	return testbed.Run(t, lb.Config{Sources: []lb.Source{docker.New("local", options)}})
}

func awaitSync(b *testbed.Balancer) {
	testbed.Eventually(b.T, "it has seen every container", func() bool { s := b.Status().Sources[0]; return !s.LastSync.IsZero() && s.Error == "" })
}

// restartEach restarts each of three containers five times, and requires that each comes back as a new generation.
func restartEach(t *testing.T, options string, lossless bool, restart func(d *testbed.Docker, e lb.EndpointStatus)) {
	d := engine(t)
	for _, name := range three {
		d.Web(name, shop+options)
	}
	b := follow(t, d, docker.Options{Resync: time.Hour})
	b.AwaitAnswering(three...)
	if lossless {
		defer b.Load()()
	}
	for range 5 {
		for _, name := range three {
			before := b.Endpoint("shop/" + name)
			restart(d, before)
			testbed.Eventually(t, name+" is back", func() bool {
				e := b.Endpoint("shop/" + name)
				return e.State == lb.Serving && e.Generation > before.Generation && e.Run != before.Run
			})
		}
	}
	b.AwaitAnswering(three...)
	assert.Equal(t, d.Do("inspect", "-f", "{{.State.StartedAt}}", "w1"), b.Endpoint("shop/w1").Run)
	assert.Empty(t, b.Problems(lb.ProblemRejected))
}

func TestDockerRestartFailsNoRequestOfAGracefulApp(t *testing.T) {
	restartEach(t, "-e STOP=graceful", true, func(d *testbed.Docker, e lb.EndpointStatus) { d.Do("restart", e.ID) })
}

func TestStopAndStartFailNoRequestOfAGracefulApp(t *testing.T) {
	restartEach(t, "-e STOP=graceful", true, func(d *testbed.Docker, e lb.EndpointStatus) { d.Do("stop", e.ID); d.Do("start", e.ID) })
}

func TestACrashedContainerComesBack(t *testing.T) {
	restartEach(t, "--restart always", false, func(_ *testbed.Docker, e lb.EndpointStatus) { testbed.Front{Address: e.Address}.Who("", "/crash") })
}

func TestAnAddressPassesToAnotherContainer(t *testing.T) {
	d := engine(t)
	for _, name := range three {
		d.Web(name, shop+"-e STOP=graceful")
	}
	b := follow(t, d, docker.Options{})
	b.AwaitAnswering(three...)
	first := b.Endpoint("shop/w1").Address
	second := b.Endpoint("shop/w2").Address
	stop := b.Load()
	d.Do("stop", "w1", "w2")
	d.Do("start", "w2")
	d.Do("start", "w1")
	b.AwaitAnswering(three...)
	stop()
	assert.Equal(t, []string{second, first}, []string{b.Endpoint("shop/w1").Address, b.Endpoint("shop/w2").Address})

	d.Web("joiner", "-l lbctl.service=shop")
	d.Do("kill", "w1", "w2", "w3")
	b.Await(lb.Stopped, "shop/w1", "shop/w2", "shop/w3")
	b.AwaitAnswering("joiner") // by the route of those that have exited
	_, err := b.ApplyContext(t.Context(), lb.Event{Type: lb.Start, Service: "shop", ID: "w1"})
	require.ErrorContains(t, err, "local says that shop/w1 is stopped")

	b.Stop()
	b = testbed.Run(t, b.Config)
	awaitSync(b)
	assert.Zero(t, b.Status().Sources[0].GraceUntil)
	assert.Equal(t, second, b.Endpoint("shop/w1").Address, "a stopped container stays through a restart of lbctl")
	d.Do("start", "w2", "w3")
	d.Do("rm", "-f", "w1", "joiner")
	b.AwaitAnswering("w2", "w3")
	testbed.Eventually(t, "it is removed", func() bool { return b.Endpoint("shop/w1").ID == "" })
}

func TestOnlyTheStopSignalDrainsAndPauseAndHealthAreRespected(t *testing.T) {
	d := engine(t)
	const shop = shop + "-l lbctl.rejoin_after=1s "
	d.Web("w1", shop+"-e STOP=never --stop-timeout 1")
	d.Web("w2", shop+"-e STOP=never --stop-signal SIGHUP --stop-timeout 1")
	d.Web("w3", shop+"checked")
	b := follow(t, d, docker.Options{Resync: time.Hour})
	b.AwaitAnswering(three...)
	assert.Empty(t, b.Records(lb.KindReadded), "a first readiness is no re-add")

	d.Do("kill", "-s", "HUP", "w1")
	d.Do("kill", "-s", "TERM", "w2")
	d.Do("pause", "w2") // its event comes behind theirs
	b.Await(lb.Stopped, "shop/w2")
	assert.Empty(t, b.Records(lb.KindDraining))
	b.AwaitAnswering("w1", "w3")
	d.Do("unpause", "w2")
	b.AwaitAnswering(three...)

	d.Do("kill", "-s", "TERM", "w1")
	d.Do("kill", "-s", "HUP", "w2")
	testbed.Eventually(t, "both were drained", func() bool { return len(b.Records(lb.KindDraining)) == 2 })
	b.Await(lb.Serving, "shop/w1", "shop/w2")

	w3 := testbed.Front{Address: b.Endpoint("shop/w3").Address}
	w3.Who("", "/sick")
	b.Await(lb.Down, "shop/w3")
	assert.Contains(t, b.Endpoint("shop/w3").Reason, "health is unhealthy")
	b.AwaitAnswering("w1", "w2")
	w3.Who("", "/well")
	b.AwaitAnswering(three...)
}

func TestAStoppingContainerStaysOutHoweverItsTimeoutIsGiven(t *testing.T) {
	d := engine(t)
	const quick = "-e STOP=never -l lbctl.service=quick -l lbctl.health.type=none -l lbctl.rejoin_after=1s "
	d.Web("plain", shop+"-e STOP=never")
	d.Web("overruled", shop+"-e STOP=never --stop-timeout 1")
	d.Web("endless", quick+"--stop-timeout -1")
	d.Web("survivor", quick+"--stop-timeout 11")
	stopping := []string{"shop/plain", "shop/overruled", "quick/endless"}
	b := follow(t, d, docker.Options{Resync: time.Hour})
	b.Await(lb.Serving, append(stopping, "quick/survivor")...)

	testbed.Launch(t, exec.CommandContext(t.Context(), "docker", "-H", d.Host, "stop", "-t", "300", "plain", "overruled"))
	testbed.Launch(t, exec.CommandContext(t.Context(), "docker", "-H", d.Host, "stop", "endless"))
	b.Await(lb.Drained, stopping...)
	d.Do("kill", "-s", "TERM", "survivor")
	b.Await(lb.Drained, "quick/survivor")
	assert.Contains(t, b.Endpoint("quick/survivor").Reason, "got its stop signal, and comes back if it outlives that by 12s")

	b.Stop() // the signals count through a restart of lbctl
	b = testbed.Run(t, b.Config)
	awaitSync(b)
	b.Await(lb.Serving, "quick/survivor") // by now, the others have outlived Docker's default timeout
	for _, name := range stopping {
		assert.Equal(t, lb.Drained, b.Endpoint(name).State, name)
	}

	b.Send(lb.Event{Type: lb.Start, Service: "quick", ID: "endless"})
	b.Await(lb.Serving, "quick/endless")
	d.Do("kill", "plain", "overruled", "endless", "survivor")
	b.Await(lb.Stopped, stopping...)
}

func TestAOneOffOfComposeIsPassedOver(t *testing.T) {
	d := engine(t)
	d.Web("shop-run-1", shop+"-l com.docker.compose.oneoff=True -l lbctl.balance=leastconn")
	d.Web("w1", shop+"-l com.docker.compose.oneoff=False")
	b := follow(t, d, docker.Options{})
	awaitSync(b)
	b.Await(lb.Serving, "shop/w1")
	require.Len(t, b.Status().Services[0].Endpoints, 1)
	assert.Empty(t, b.Status().Problems, "its settings do not count")
	for _, subject := range []string{"shop-run-1", "shop/shop-run-1", "shop"} {
		found, err := b.Explain(t.Context(), subject)
		require.NoError(t, err)
		assert.Equal(t, `local has seen it, but: it is a one-off, from "docker compose run"`, found[len(found)-1].Steps[0].Detail)
	}
}

func TestABadContainerIsNamedAndBlocksNoOther(t *testing.T) {
	d := engine(t)
	d.Network("other")
	_, hostPort, _ := net.SplitHostPort(testbed.Address())
	d.Web("ports", shop+"--expose 9090")
	d.Web("nets", shop)
	d.Web("chosen", shop+"-l lbctl.network=other --expose 9090 -l lbctl.port=8080")
	d.Do("network", "connect", "other", "nets")
	d.Do("network", "connect", "other", "chosen")
	d.Web("typo", shop+"-l lbctl.wieght=5")
	d.Web("value", shop+"-l lbctl.balance=best")
	d.Web("hostly", shop+"--network host -e PORT="+hostPort+" -l lbctl.port="+hostPort)
	d.Web("mapped", "-l lbctl.service=mapped -l lbctl.host=mapped.test -p 127.0.0.1::8080")

	b := follow(t, d, docker.Options{})
	b.AwaitAnswering("chosen", "hostly", "typo")
	awaitSync(b)
	problems := map[string]string{}
	for _, p := range b.Problems(lb.ProblemRejected) {
		problems[p.Subject] = p.Message
	}
	assert.Equal(t, []string{"shop/nets", "shop/ports", "shop/typo", "shop/value"}, slices.Sorted(maps.Keys(problems)))
	assert.Contains(t, problems["shop/nets"], "the networks lb, other: choose one with lbctl.network")
	assert.Contains(t, problems["shop/ports"], "the ports 8080, 9090: choose one with lbctl.port")
	assert.Contains(t, problems["shop/typo"], `did you mean "lbctl.weight"?`)
	assert.Contains(t, problems["shop/value"], `"best" is not one of`)
	d.Do("network", "disconnect", "other", "nets")
	b.AwaitAnswering("chosen", "hostly", "nets", "typo")

	outside := follow(t, d, docker.Options{Published: true})
	testbed.Eventually(t, "the published port answers", func() bool { return outside.Who("mapped.test", "/") == "mapped" })
	assert.Equal(t, d.Do("port", "mapped", "8080"), outside.Endpoint("mapped/mapped").Address)
}

// faulty is the real engine's client, with faults.
type faulty struct {
	client.APIClient
	mute      bool
	afterList func()
	broken    atomic.Value // the id of a container that cannot be inspected
}

func newFaulty(t *testing.T, d *testbed.Docker) *faulty {
	c, err := client.New(client.WithHost(d.Host))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &faulty{APIClient: c, afterList: func() {}}
}

func (f *faulty) Events(ctx context.Context, o client.EventsListOptions) client.EventsResult {
	if f.mute {
		return client.EventsResult{}
	}
	return f.APIClient.Events(ctx, o)
}

func (f *faulty) ContainerList(ctx context.Context, o client.ContainerListOptions) (client.ContainerListResult, error) {
	defer f.afterList()
	return f.APIClient.ContainerList(ctx, o)
}

func (f *faulty) ContainerInspect(ctx context.Context, id string, o client.ContainerInspectOptions) (client.ContainerInspectResult, error) {
	if f.broken.Load() == id {
		return client.ContainerInspectResult{}, errors.New("injected")
	}
	return f.APIClient.ContainerInspect(ctx, id, o)
}

func TestAContainerThatStartsDuringTheFirstListIsFound(t *testing.T) {
	d := engine(t)
	c := newFaulty(t, d)
	c.afterList = func() { d.Web("w1", shop) }
	b := follow(t, d, docker.Options{Client: c, Resync: time.Hour})
	b.AwaitAnswering("w1")

	c.broken.Store(d.Do("inspect", "-f", "{{.Id}}", "w1"))
	d.Do("pause", "w1")
	b.Await(lb.Stopped, "shop/w1") // by the event alone
	c.broken.Store("")
	d.Do("unpause", "w1")
	b.AwaitAnswering("w1")
}

func TestAMuteStreamAndAFailingInspectLoseNothing(t *testing.T) {
	d := engine(t)
	d.Web("w1", shop)
	d.Web("w2", shop)
	c := newFaulty(t, d)
	c.mute = true
	b := follow(t, d, docker.Options{Client: c, Resync: 100 * time.Millisecond})
	b.AwaitAnswering("w1", "w2")

	awaitSync(b)
	c.broken.Store(d.Do("inspect", "-f", "{{.Id}}", "w2"))
	assert.Contains(t, b.AwaitProblem(lb.ProblemSourceFailing).Message, "the container w2: injected")
	d.Do("restart", "w1")
	d.Web("w3", shop)
	testbed.Eventually(t, "the restart is seen", func() bool { return b.Endpoint("shop/w1").Generation > 1 })
	b.AwaitAnswering(three...)
}

func TestAnEngineRestartLosesNothing(t *testing.T) {
	d := engine(t)
	for _, name := range three {
		d.Web(name, shop+"--restart always")
	}
	b := follow(t, d, docker.Options{Resync: time.Hour})
	b.AwaitAnswering(three...)
	d.Stop()
	b.AwaitProblem(lb.ProblemSourceFailing)
	assert.Len(t, b.Status().Services[0].Endpoints, 3)
	d.Start()
	b.AwaitAnswering(three...)
	testbed.Eventually(t, "the problem has cleared", func() bool { return len(b.Status().Problems) == 0 })
	for _, name := range three {
		assert.Equal(t, d.Do("inspect", "-f", "{{.State.StartedAt}}", name), b.Endpoint("shop/"+name).Run)
	}
	assert.Empty(t, b.Records(lb.KindRemoved))
}

func TestAContainerHasSeveralServicesAndRoutes(t *testing.T) {
	d := engine(t)
	d.Web("vpn", "")
	d.Web("app", "--network container:vpn -e PORT=9000 -l lbctl.service=api -l lbctl.port=9000 -l lbctl.host=api "+
		"-l lbctl.routes.admin.path=/admin -l lbctl.routes.admin.allow=192.0.2.1 "+
		"-l lbctl.services.console.port=8080 -l lbctl.services.console.host=console")
	b := follow(t, d, docker.Options{})
	b.Await(lb.Serving, "api/app", "console/app")
	assert.Equal(t, []string{"app", "403", "vpn"}, []string{b.Who("api", "/"), b.Who("api", "/admin"), b.Who("console", "/admin")})

	d.Network("other")
	d.Do("network", "connect", "other", "vpn")
	testbed.Eventually(t, "the second network is seen", func() bool { return len(b.Problems(lb.ProblemRejected)) > 0 })
	assert.Contains(t, b.Problems(lb.ProblemRejected)[0].Message, "it stays on lb")
	assert.Equal(t, "app", b.Who("api", "/"))
}

func TestRoutesOutlastTheLastContainerForAsLongAsRequestsWait(t *testing.T) {
	d := engine(t)
	d.Web("w1", shop+"-l lbctl.timeouts.unserved=2s")
	b := follow(t, d, docker.Options{Resync: time.Hour})
	b.AwaitAnswering("w1")
	removed := time.Now()
	d.Do("rm", "--force", "w1")
	testbed.Eventually(t, "the service has gone", func() bool { return len(b.Status().Services) == 0 })
	assert.GreaterOrEqual(t, time.Since(removed), 2*time.Second)
}

func TestComposeProjectsJoinOnlyIfTheyHaveTheSameRoutes(t *testing.T) {
	d := engine(t)
	of := func(project, host string) string {
		return "-l lbctl.service=web -l com.docker.compose.project=" + project + " -l lbctl.host=" + host
	}
	d.Web("blue", of("blue", "shop.test"))
	d.Web("blog", of("blog", "blog.test"))
	d.Web("green", of("green", "shop.test"))
	b := follow(t, d, docker.Options{})
	for range 2 {
		assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "has a service of this name with other routes")
		b.Await(lb.Serving, "web/blue", "web/green")
		spread := b.Spread("shop.test", 20)
		assert.Equal(t, 20, spread["blue"]+spread["green"])
		assert.InDelta(t, 10, spread["blue"], 2, "a reload may begin the round robin anew")
		assert.Equal(t, "404", b.Who("blog.test", "/"))

		d.Do("rm", "--force", "blue") // it is then the youngest
		d.Web("blue", of("blue", "shop.test"))
		b.Stop()
		b = testbed.Run(t, b.Config)
	}
}

func TestAContainersRestrictionsHoldAgainstTheConfigAndAnOlderContainer(t *testing.T) {
	d := engine(t)
	const guarded = " -l lbctl.allow=192.0.2.1"
	d.Web("named", "-l lbctl.service=named"+guarded)
	d.Web("older", "-l lbctl.service=pair -l lbctl.host=pair.test")
	d.Web("newer", "-l lbctl.service=pair -l lbctl.host=pair.test"+guarded)
	b := testbed.Run(t, lb.Config{
		Services: []lb.Service{{Name: "named", Routes: []lb.Route{{Host: "named.test"}}}},
		Sources:  []lb.Source{docker.New("local", docker.Options{Host: d.Host})},
	})
	b.Await(lb.Serving, "named/named", "pair/older", "pair/newer")
	assert.Equal(t, []string{"403", "403"}, []string{b.Who("named.test", "/"), b.Who("pair.test", "/")})
	d.Do("rm", "--force", "newer")
	testbed.Eventually(t, "the restriction has gone with it", func() bool { return b.Who("pair.test", "/") == "older" })
}
