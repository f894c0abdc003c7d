package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheLifeOfAnEndpoint(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()

	assert.Equal(t, "shop/b is serving\n", s.Run(0, "add", "shop/b", b.Address, "--node", "host-b", "--weight", "50", "--run", "r1", "--wait"))
	assert.Equal(t, []string{"a", "b"}, s.Answering())
	assert.Regexp(t, `shop +b +`+b.Address+` +host-b +api +50 +serving`, s.Run(0, "status"))

	assert.Regexp(t, `(?s)^shop/b is drained: .*rejoins at \d.*"lbctl hold"`, s.Run(0, "drain", "shop/b"))
	assert.Equal(t, []string{"a"}, s.Answering())
	assert.Contains(t, s.Run(0, "stop", "shop/b"), "shop/b is stopped")
	s.Run(0, "start", "shop/b", "--run", "r2")
	assert.Contains(t, s.Run(0, "stop", "shop/b", "--run", "r1"), "nothing was changed")
	assert.Equal(t, []string{"a", "b"}, s.Answering())

	assert.Regexp(t, `shop/a is held: by \S+ .*\(lbctl pid \d+\) since`, s.Run(0, "hold", "shop/a"))
	assert.Contains(t, s.Run(1, "start", "shop/a", "--wait"), "shop/a will not serve: it is held")
	assert.Equal(t, []string{"b"}, s.Answering())
	s.Run(0, "release", "shop/a")
	assert.Equal(t, "shop/b is removed\n", s.Run(0, "remove", "shop/b"))
	assert.Equal(t, []string{"a"}, s.Answering())

	s.Daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, s.Daemon.ExitCode(t))
	assert.Zero(t, s.Worker(), "HAProxy stops with it")
}

func TestExitCodesTellHowADrainEnded(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()
	go s.Who("", "/hold")
	testbed.Eventually(t, "a request is in flight", func() bool { return a.Holding.Load() == 1 })
	drain := func() *testbed.Process {
		p := s.Launch("drain", "shop/a")
		testbed.Eventually(t, "it shows what is in flight", func() bool { return strings.Contains(p.Output(), "draining shop/a: 1 in flight") })
		return p
	}

	superseded := drain()
	s.Run(0, "start", "shop/a")
	assert.Equal(t, 4, superseded.ExitCode(t))

	assert.Contains(t, s.Run(3, "drain", "shop/a", "--timeout", "10ms"), "timed out with 1 still open")
	assert.Contains(t, s.Run(3, "drain", "shop/a", "--timeout", "0", "--json"), `"outcome": "timed-out"`)

	finished := drain()
	a.Release()
	assert.Zero(t, finished.ExitCode(t))
}

func TestBadInputGetsAClearErrorAndChangesNothing(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := e2e.NewSite(t, e2e.ShopOf(a)).Start()
	before := s.Status()
	for want, args := range map[string][]string{
		`id: "b;help" contains ';'`:        {"add", "shop/b;help", "127.0.0.1:1"},
		"must be SERVICE/ID":               {"add", "b", "127.0.0.1:1"},
		"must be host:port":                {"add", "shop/b", "127.0.0.1"},
		"weight: 0 is not from 1 to 256":   {"add", "shop/b", "127.0.0.1:1", "--weight", "0"},
		"weight: 300 is not from 1 to 256": {"add", "shop/b", "127.0.0.1:1", "--weight", "300"},
		`unknown service "shp"`:            {"add", "shp/b", "127.0.0.1:1"},
		`shop has no endpoint "b"`:         {"drain", "shop/b"},
		"5 has no unit":                    {"drain", "shop/a", "--timeout", "5"},
		"belongs to config":                {"remove", "shop/a"},
	} {
		assert.Contains(t, s.Run(2, args...), want)
	}
	assert.Contains(t, s.Run(1, "run"), "another lbctl is running on this state folder")
	assert.Equal(t, before, s.Status())
	assert.Equal(t, []string{"a"}, s.Answering())
}

func TestTheHTTPAPI(t *testing.T) {
	b := testbed.StartApp(t, "b")
	s := e2e.NewSite(t, e2e.ShopOf()).Start()
	info, err := os.Stat(s.Path(".lbctl", "lbctl.sock"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o660), info.Mode().Perm())

	add := fmt.Sprintf(`{"type": "add", "service": "shop", "id": "b", "address": %q}`, b.Address)
	for body, want := range map[string]int{
		add:                              http.StatusBadRequest,
		"[" + add:                        http.StatusBadRequest,
		"[" + add + `, {"tpye": "add"}]`: http.StatusBadRequest,
		"[" + add + `, {"type": "stop", "service": "shop", "id": "c"}]`: http.StatusNotFound,
	} {
		status, answer := s.Call(http.MethodPost, "/v1/events", body)
		assert.Equal(t, want, status, answer)
	}
	assert.Equal(t, []string{"503"}, s.Answering(), "all or nothing")

	status, _ := s.Call(http.MethodPost, "/v1/events", "["+add+"]")
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, "b", s.Who("", "/"), "it is live by the time of the answer")
	for _, path := range []string{"/healthz", "/readyz", "/v1/status"} {
		status, _ := s.Call(http.MethodGet, path, "")
		assert.Equal(t, http.StatusOK, status)
	}
}

func TestTheDaemonFollowsItsFileAndIgnoresABadEdit(t *testing.T) {
	a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	s := e2e.NewSite(t, e2e.ShopOf(a, b)).Start()
	s.Run(0, "stop", "shop/a")

	s.Configure("services: [")
	assert.Contains(t, s.AwaitProblem(lb.ProblemRejected).Message, "lbctl.yaml:")
	assert.Equal(t, []string{"b"}, s.Answering())

	s.Configure(e2e.ShopOf(a, b, c))
	s.Daemon.Signal(syscall.SIGHUP)
	s.AwaitAnswering("b", "c")
	assert.Empty(t, s.Status().Problems)
}

func TestTheDemo(t *testing.T) {
	out := e2e.NewSite(t, "").Run(0, "demo", "--haproxy", testbed.HAProxy(t))
	assert.Regexp(t, `drain and kill shop-2 +serving +\d+ +drained +\d+ +serving`, out)
	assert.Contains(t, out, " 0 failed requests")
}

func TestTheEmbedExampleBalancesTraffic(t *testing.T) {
	s := e2e.NewSite(t, "")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", s.Path("embed"), testbed.Root("examples/embed")).CombinedOutput()
	require.NoError(t, err, string(out))
	cmd := exec.Command(s.Path("embed"), s.Address, testbed.StartApp(t, "a").Address, testbed.StartApp(t, "b").Address) //nolint:noctx // Launch ends it
	cmd.Dir = s.Dir
	cmd.Env = testbed.WithHAProxyOnPath(t)
	testbed.Launch(t, cmd)
	s.AwaitAnswering("a", "b")
}

func TestTheAccessLogCanGoToStandardOutput(t *testing.T) {
	s := e2e.NewSite(t, "access_log: stdout\n"+e2e.ShopOf(testbed.StartApp(t, "a"))).Start()
	s.Who("", "/logged")
	testbed.Eventually(t, "it is logged", func() bool { return strings.Contains(s.Daemon.Output(), `"GET /logged HTTP/1.1"`) })
}
