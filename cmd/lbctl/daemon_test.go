package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheLifeOfAnEndpoint(t *testing.T) {
	a, b := testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	s := newSite(t, shopOf(a)).start()

	assert.Equal(t, "shop/b is serving\n", s.lbctl(0, "add", "shop/b", b.Address, "--node", "host-b", "--weight", "50", "--run", "r1", "--wait"))
	assert.Equal(t, []string{"a", "b"}, s.Answering())
	assert.Regexp(t, `shop +b +`+b.Address+` +host-b +api +50 +serving`, s.lbctl(0, "status"))

	assert.Regexp(t, `(?s)^shop/b is drained: .*rejoins at \d.*"lbctl hold"`, s.lbctl(0, "drain", "shop/b"))
	assert.Equal(t, []string{"a"}, s.Answering())
	assert.Contains(t, s.lbctl(0, "stop", "shop/b"), "shop/b is stopped")
	s.lbctl(0, "start", "shop/b", "--run", "r2")
	assert.Contains(t, s.lbctl(0, "stop", "shop/b", "--run", "r1"), "nothing was changed")
	assert.Equal(t, []string{"a", "b"}, s.Answering())

	assert.Regexp(t, `shop/a is held: by \S+ .*\(lbctl pid \d+\) since`, s.lbctl(0, "hold", "shop/a"))
	assert.Contains(t, s.lbctl(1, "start", "shop/a", "--wait"), "shop/a will not serve: it is held")
	assert.Equal(t, []string{"b"}, s.Answering())
	s.lbctl(0, "release", "shop/a")
	assert.Equal(t, "shop/b is removed\n", s.lbctl(0, "remove", "shop/b"))
	assert.Equal(t, []string{"a"}, s.Answering())

	s.daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, s.daemon.ExitCode(t))
	assert.Zero(t, s.worker(), "HAProxy stops with it")
}

func TestExitCodesTellHowADrainEnded(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := newSite(t, shopOf(a)).start()
	go s.Who("", "/hold")
	testbed.Eventually(t, "a request is in flight", func() bool { return a.Holding.Load() == 1 })
	drain := func() *testbed.Process {
		p := s.launch("drain", "shop/a")
		testbed.Eventually(t, "it shows what is in flight", func() bool { return strings.Contains(p.Output(), "draining shop/a: 1 in flight") })
		return p
	}

	superseded := drain()
	s.lbctl(0, "start", "shop/a")
	assert.Equal(t, exitSuperseded, superseded.ExitCode(t))

	assert.Contains(t, s.lbctl(exitTimedOut, "drain", "shop/a", "--timeout", "10ms"), "timed out with 1 still open")
	assert.Contains(t, s.lbctl(exitTimedOut, "drain", "shop/a", "--timeout", "0", "--json"), `"outcome": "timed-out"`)

	finished := drain()
	a.Release()
	assert.Zero(t, finished.ExitCode(t))
}

func TestBadInputGetsAClearErrorAndChangesNothing(t *testing.T) {
	a := testbed.StartApp(t, "a")
	s := newSite(t, shopOf(a)).start()
	before := s.status()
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
		assert.Contains(t, s.lbctl(exitUsage, args...), want)
	}
	assert.Contains(t, s.lbctl(exitFailed, "run"), "another lbctl is running on this state folder")
	assert.Equal(t, before, s.status())
	assert.Equal(t, []string{"a"}, s.Answering())
}

// call sends a request to the daemon's socket.
func (s *site) call(method, path, body string) (status int, answer string) {
	s.T.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.path(".lbctl", "lbctl.sock"))
	}}}
	request, err := http.NewRequestWithContext(s.T.Context(), method, "http://lbctl"+path, strings.NewReader(body))
	require.NoError(s.T, err)
	response, err := client.Do(request)
	require.NoError(s.T, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.T, err)
	return response.StatusCode, string(text)
}

func TestTheHTTPAPI(t *testing.T) {
	b := testbed.StartApp(t, "b")
	s := newSite(t, shopOf()).start()
	info, err := os.Stat(s.path(".lbctl", "lbctl.sock"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o660), info.Mode().Perm())

	add := fmt.Sprintf(`{"type": "add", "service": "shop", "id": "b", "address": %q}`, b.Address)
	for body, want := range map[string]int{
		add:                              http.StatusBadRequest,
		"[" + add:                        http.StatusBadRequest,
		"[" + add + `, {"tpye": "add"}]`: http.StatusBadRequest,
		"[" + add + `, {"type": "stop", "service": "shop", "id": "c"}]`: http.StatusNotFound,
	} {
		status, answer := s.call(http.MethodPost, "/v1/events", body)
		assert.Equal(t, want, status, answer)
	}
	assert.Equal(t, []string{"503"}, s.Answering(), "all or nothing")

	status, _ := s.call(http.MethodPost, "/v1/events", "["+add+"]")
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, "b", s.Who("", "/"), "it is live by the time of the answer")
	for _, path := range []string{"/healthz", "/readyz", "/v1/status"} {
		status, _ := s.call(http.MethodGet, path, "")
		assert.Equal(t, http.StatusOK, status)
	}
}

func TestTheDaemonFollowsItsFileAndIgnoresABadEdit(t *testing.T) {
	a, b, c := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "c")
	s := newSite(t, shopOf(a, b)).start()
	s.lbctl(0, "stop", "shop/a")

	s.configure("services: [")
	assert.Contains(t, s.awaitProblem(lb.ProblemRejected).Message, "lbctl.yaml:")
	assert.Equal(t, []string{"b"}, s.Answering())

	s.configure(shopOf(a, b, c))
	s.daemon.Signal(syscall.SIGHUP)
	s.AwaitAnswering("b", "c")
	assert.Empty(t, s.status().Problems)
}

func TestTheDemo(t *testing.T) {
	out := newSite(t, "").lbctl(0, "demo", "--haproxy", testbed.HAProxy(t))
	assert.Regexp(t, `drain and kill shop-2 +serving +\d+ +drained +\d+ +serving`, out)
	assert.Contains(t, out, " 0 failed requests")
}

func TestTheEmbedExampleBalancesTraffic(t *testing.T) {
	s := newSite(t, "")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", s.path("embed"), "../../examples/embed").CombinedOutput()
	require.NoError(t, err, string(out))
	cmd := exec.Command(s.path("embed"), s.Address, testbed.StartApp(t, "a").Address, testbed.StartApp(t, "b").Address) //nolint:noctx // Launch ends it
	cmd.Dir = s.dir
	cmd.Env = testbed.WithHAProxyOnPath(t)
	testbed.Launch(t, cmd)
	s.AwaitAnswering("a", "b")
}

func TestTheAccessLogCanGoToStandardOutput(t *testing.T) {
	s := newSite(t, "access_log: stdout\n"+shopOf(testbed.StartApp(t, "a"))).start()
	s.Who("", "/logged")
	testbed.Eventually(t, "it is logged", func() bool { return strings.Contains(s.daemon.Output(), `"GET /logged HTTP/1.1"`) })
}
