package daemon_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/wake"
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

// sideLoad keeps one client on a host over TLS. The function that it returns stops it, and requires that no request failed.
func sideLoad(t *testing.T, address, host string, header ...string) (stop func() int) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	dialer := tls.Dialer{Config: testbed.AnyCert(host)}
	conn := traffic.Conn{Dial: func() (net.Conn, error) { return dialer.DialContext(t.Context(), "tcp", address) }}
	sent := make(chan int, 1)
	go func() {
		defer conn.Close()
		n := 0
		for ; wake.Pause(ctx, 5*time.Millisecond); n++ {
			response, err := conn.Do(traffic.Request{Host: host, Header: header})
			if ctx.Err() == nil && !assert.True(t, err == nil && response.Status == 200, "%s: %d, %v", host, response.Status, err) {
				break
			}
		}
		sent <- n
	}()
	return func() int { cancel(); return <-sent }
}

// ejectAndRestart breaks an endpoint of "mixed" until it is ejected. Once restarted, it must serve at once.
func ejectAndRestart(s *e2e.Site, app *testbed.App, restart func()) {
	app.Broken.Store(true)
	testbed.Eventually(s.T, "it is ejected", func() bool {
		s.Spread("mixed.test", 20)
		return slices.ContainsFunc(s.Endpoints(), func(e lb.EndpointStatus) bool { return strings.Contains(e.Reason, "ejected") })
	})
	app.Broken.Store(false)
	restart()
	assert.Contains(s.T, s.Spread("mixed.test", 20), app.Name)
}

// deployAndGoBack leaves "released" with the release that it had.
func deployAndGoBack(s *e2e.Site, good, bad *testbed.App) {
	before := s.Who("released.test", "/")
	bad.Broken.Store(true)
	deploy := s.Launch("deploy", "released", pair(bad), "--watch", "2m")
	testbed.Eventually(s.T, "the bad release is taken back", func() bool {
		s.Spread("released.test", 20)
		return strings.Contains(deploy.Output(), "taken back")
	})
	assert.Equal(s.T, 1, deploy.ExitCode(s.T))

	s.Run(0, "deploy", "released", pair(good), "--steps", "100")
	s.Run(0, "rollback", "released")
	assert.Equal(s.T, before, s.Who("released.test", "/"))
}

const soakConfig = `
reload_interval: 20ms
audit_interval: 100ms
haproxy: {binary: %q}
listeners: [{name: web, bind: %q}, {name: secure, bind: %q, protocol: https, certificates: [cert.pem], hsts: 1h}]
%s
  - {name: solo, routes: [{host: solo.test}], retries: 0, timeouts: {unserved: 2m}, endpoints: [{id: solo, address: %q}]}
  - {name: released, routes: [{host: released.test}], retries: 0}
  - {name: mixed, routes: [{host: mixed.test}], endpoints: [{id: a, address: %q}, {id: b, address: %q}]}
  - name: guarded
    routes: [{host: guarded.test, allow: [127.0.0.0/8], basic_auth: {users: [%q]}, rate_limit: {requests: 100000, per: 1s}, split: [{service: shop, weight: 1}]}]
`

// TestSoak restarts endpoints under load, while services come and go, one waits for its only endpoint, and
// clients use TLS and rules. It kills lbctl at random moments of the first half. One lbctl lives through the second,
// so that growth would show. That one also ejects an endpoint, takes back a bad release, and rolls back a good one.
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
	s, secure, solo := e2e.NewSite(t, ""), testbed.Address(), testbed.StartApp(t, "solo")
	sound, odd := testbed.TwoApps(t)
	shop := strings.Replace(e2e.ShopOf(apps...), "health: {type: none}", "retries: 0\n    health: {path: /healthz}", 1)
	testbed.Write(t, s.Path("cert.pem"), testbed.NewCert(t, "soak", "solo.test", "guarded.test").PEM())
	testbed.Write(t, s.Path("lbctl.yaml"), fmt.Sprintf(soakConfig, testbed.HAProxy(t), s.Address, secure, shop, solo.Address, sound.Address, odd.Address, e2e.SHAUser))
	s.Start().AwaitAnswering(names...)
	s.Run(0, "wait", "solo")
	master := s.Status().HAProxy.Master
	client := httpapi.NewClient(s.Path(".lbctl", "lbctl.sock"))
	defer client.Close()

	// A deploy script repeats a command that got no answer.
	insist := func(command func() error) {
		testbed.Eventually(t, "lbctl answers", func() bool { return command() == nil })
	}
	restart := func(service string, app *testbed.App, run int) {
		insist(func() error {
			result, err := client.Drain(t.Context(), httpapi.Event{Type: "drain", Service: service, ID: app.Name}, func(drain.Result) {})
			assert.True(t, err != nil || result.Outcome == drain.Finished)
			return err
		})
		app.Restart()
		insist(func() error {
			_, err := client.Send(t.Context(), httpapi.Event{Type: "start", Service: service, ID: app.Name, Run: strconv.Itoa(run)})
			return err
		})
		insist(func() error {
			_, err := client.Endpoints(t.Context(), lb.Selector{Service: service, ID: app.Name}, testbed.Patience)
			return err
		})
	}

	visitor := testbed.StartApp(t, "visitor")
	replaceVisitor := func(n int) {
		const format = "services: [{name: v%d, routes: [{host: v%[1]d.test}], response_headers: {X-N: '%[1]d'}, endpoints: [{id: v, address: %q}]}]"
		insist(func() error {
			_, err := client.Put(t.Context(), "visitors", "soak", "", fmt.Appendf(nil, format, n, visitor.Address))
			return err
		})
		insist(func() error {
			_, err := client.Endpoints(t.Context(), lb.Selector{Service: fmt.Sprint("v", n), ID: "v"}, testbed.Patience)
			return err
		})
		assert.Equal(t, "visitor", s.Who(fmt.Sprintf("v%d.test", n), "/"))
	}
	releases := testbed.SomeApps(t, "v1", "v2", "bad")
	s.Run(0, "deploy", "released", pair(releases[0]))
	round := func(n int) {
		if n > restarts/2 && n%(restarts/8) == 0 {
			ejectAndRestart(s, odd, func() { restart("mixed", odd, n) })
			deployAndGoBack(s, releases[1], releases[2])
		}
		restart("shop", apps[n%len(apps)], n)
		switch n % 7 {
		case 1:
			restart("solo", solo, n)
		case 4:
			replaceVisitor(n)
		}
	}

	stop := s.Load()
	stopSolo := sideLoad(t, secure, "solo.test")
	stopGuarded := sideLoad(t, secure, "guarded.test", "Authorization: Basic c2hhOnNlY3JldA==")
	began := time.Now()
	random := rand.New(rand.NewPCG(11, 12))
	killed := 0
	mostOld := 0
	done := 0
	var midway [2]usage
	for ; done < restarts || time.Since(began) < span; done++ {
		finished := make(chan struct{})
		go func() { defer close(finished); round(done) }()
		if killed < kills && done%(restarts/2/kills) == 0 {
			select {
			case <-finished:
			case <-time.After(time.Duration(random.IntN(150)) * time.Millisecond):
			}
			s.Daemon.Kill()
			s.Daemon = s.Launch("run")
			killed++
		}
		<-finished
		status, err := client.Status(t.Context())
		mostOld = max(mostOld, status.HAProxy.OldWorkers)
		if done == restarts*3/4 {
			require.NoError(t, err)
			midway = [2]usage{usageOf(t, s.Daemon.Process.Pid), usageOf(t, master)}
		}
	}
	end := [2]usage{usageOf(t, s.Daemon.Process.Pid), usageOf(t, master)}
	t.Logf("over TLS: %d requests that may have waited, and %d through rules", stopSolo(), stopGuarded())
	tally := stop()

	s.AwaitAnswering(names...)
	assert.Equal(t, master, s.Status().HAProxy.Master)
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
