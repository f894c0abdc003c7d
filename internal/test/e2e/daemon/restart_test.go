package daemon_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestDockerRestartsThroughLbctlFailNoRequestOfAnAppThatDiesAtOnce(t *testing.T) {
	s := e2e.NewSite(t, "")
	engine := testbed.StartDocker(t)
	for _, name := range []string{"w1", "w2", "w3"} {
		engine.Web(name, "-l lbctl.service=shop -l lbctl.listener=web -l lbctl.retries=0 -l lbctl.health.interval=500ms -l lbctl.health.timeout=10s")
	}
	s.Configure(fmt.Sprintf("sources: [{name: local, type: docker, host: %q}]\n", engine.Host))
	s.Start().AwaitAnswering("w1", "w2", "w3")
	stop := s.Load()
	for range 2 {
		assert.Contains(t, s.Run(0, "restart", "shop", "--", "docker", "-H", engine.Host, "restart", "{id}"), "3 of 3 restarted")
	}
	stop()
	s.AwaitAnswering("w1", "w2", "w3")
	for _, e := range s.Status().Services[0].Endpoints {
		assert.GreaterOrEqual(t, e.Generation, uint64(3))
	}
	assert.Contains(t, s.Run(0, "status"), "local")
}

func TestRestartStopsAtAFailureAndLeavesNothingDrained(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, strings.Replace(e2e.ShopOf(a, b), "    endpoints:", "    rejoin_after: 5s\n    endpoints:", 1)).Start()
	out := s.Run(0, "restart", "shop", "--", "echo", "<{id}; $HOME>", "{address}")
	assert.Contains(t, out, "\n<a; $HOME> "+a.Address+"\n")
	assert.Contains(t, out, "[2/2] shop/b is serving")

	out = s.Run(1, "restart", "shop", "--", "false")
	assert.Contains(t, out, "stopped at shop/a, with 0 of 2 restarted: the command failed: exit status 1")
	assert.Equal(t, []string{"a", "b"}, s.Answering())
	assert.Contains(t, s.Run(2, "restart", "shop", "--", "no-such-program"), "not found")

	slow := s.Launch("restart", "shop/a", "--", "sleep", "60")
	endpoint := func() lb.EndpointStatus { return s.Status().Services[0].Endpoints[0] }
	testbed.Eventually(t, "it is drained", func() bool { return endpoint().State == lb.Drained })
	first := endpoint()
	testbed.Eventually(t, "the drain is renewed", func() bool { return endpoint().RejoinAt.After(first.RejoinAt) })
	require.Equal(t, first.Generation, endpoint().Generation)
	slow.Signal(os.Interrupt)
	assert.Equal(t, 1, slow.ExitCode(t))
	assert.Equal(t, []string{"a", "b"}, s.Answering())

	s.Run(0, "hold", "shop/b")
	out = s.Run(1, "restart", "shop", "--", "true")
	assert.Contains(t, out, "shop/b is passed over: it is held")
	assert.Contains(t, out, "it is the last serving endpoint")
	assert.Contains(t, s.Run(0, "restart", "shop", "--force", "--", "true"), "1 of 2 restarted")
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestSourcesComeAndGoWithTheConfig(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, "").Start()
	testbed.Write(t, s.Path("services.d", "shop.yaml"), e2e.ShopOf(a))
	s.Configure("sources: [{name: apps, type: File, path: services.d/}]\n")
	s.AwaitAnswering("a")
	assert.Equal(t, "apps", s.Status().Services[0].Owner)
	nobody := testbed.Address()
	s.Configure(fmt.Sprintf(`sources:
- {name: consul, type: consul, address: %q}
- {name: dns, type: dns, servers: %[1]q, records: [{service: s, name: s.test}]}
- {name: docker, type: docker, host: "tcp://%[1]s"}
- {name: kubernetes, type: kubernetes, kubeconfig: %[1]s.yaml}
`, nobody))
	s.AwaitAnswering("404")
	testbed.Eventually(t, "each says what it cannot reach", func() bool {
		return len(slices.DeleteFunc(s.Status().Sources, func(s lb.SourceStatus) bool { return !strings.Contains(s.Error, nobody) })) == 4
	})
}

// The daemon is a fake, since the real one hears of a passed check within milliseconds.
func TestRestartAsksHAProxyWhetherAStartingEndpointIsTheLast(t *testing.T) {
	const endpoints = `[{"service": "shop", "id": "a", "owner": "api", "state": "starting"}]`
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/v1/endpoints": endpoints,
			"/v1/status":    `{"ready": true, "services": [{"name": "shop", "endpoints": ` + endpoints + `}]}`,
			"/v1/traffic":   `[{"id": "a", "owner": "api", "up": true}]`,
		}[r.URL.Path])
	}))
	defer daemon.Close()
	assert.Contains(t, e2e.NewSite(t, "").Run(1, "restart", "shop", "--url", daemon.URL, "--", "true"), "it is the last serving endpoint")
}

func TestARestartsDrainIsRenewedAgainAfterLbctlHasBeenAway(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, strings.Replace(e2e.ShopOf(a, b), "    endpoints:", "    rejoin_after: 9s\n    endpoints:", 1)).Start()
	slow := s.Launch("restart", "shop/a", "--", "sleep", "600")
	testbed.Eventually(t, "the command runs", func() bool { return strings.Contains(slow.Output(), "running: sleep") })
	endpoint := func() lb.EndpointStatus { return s.Status().Services[0].Endpoints[0] }
	first := endpoint()
	s.Daemon.Kill()
	testbed.Eventually(t, "a renewal has failed", func() bool { return time.Until(first.RejoinAt) < 5500*time.Millisecond })
	s.Start()
	second := endpoint()
	testbed.Eventually(t, "the drain is renewed", func() bool { return endpoint().RejoinAt.After(second.RejoinAt) })
	assert.Equal(t, first.Generation, endpoint().Generation)
	slow.Signal(os.Interrupt)
	assert.Equal(t, 1, slow.ExitCode(t))
}
