package daemon_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

const holdA = `[{"type": "hold", "service": "shop", "id": "a"}]`

func TestThePortNeedsTheTokenForChangesAndForStrangers(t *testing.T) {
	_, port, _ := net.SplitHostPort(testbed.Address())
	far := testbed.PrivateIP(t)
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a"), testbed.StartApp(t, "b"))+"admin: {listen: '0.0.0.0:"+port+"', token_file: admin.token}\n").Start()
	info, err := os.Stat(s.Path("admin.token"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	token := strings.TrimSpace(testbed.Read(t, s.Path("admin.token")))
	bearer := "Authorization: Bearer " + token
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+token))

	for _, c := range []struct {
		host, request string
		header        []string
		want          int
	}{
		{"127.0.0.1", "GET /v1/status", nil, 200},
		{"127.0.0.1", "GET /metrics", []string{"Host: localhost:" + port}, 200},
		{"127.0.0.1", "GET /v1/status", []string{"Host: rebound.test:" + port}, 401},
		{"127.0.0.1", "GET /v1/status", []string{"X-Forwarded-For: 192.0.2.1"}, 401},
		{"127.0.0.1", "POST /v1/events", nil, 401},
		{"127.0.0.1", "POST /v1/events", []string{"Authorization: Bearer "}, 401},
		{"127.0.0.1", "POST /v1/events", []string{bearer + "x"}, 401},
		{"127.0.0.1", "POST /v1/events", []string{basic}, 401},
		{"127.0.0.1", "POST /v1/events", []string{bearer, "Origin: http://other.test"}, 403},
		{"127.0.0.1", "PUT /v1/owners/x", nil, 401},
		{"127.0.0.1", "POST /v1/diff", nil, 401},
		{far, "GET /healthz", nil, 200},
		{far, "GET /readyz?sources", nil, 200},
		{far, "GET /", nil, 401},
		{far, "GET /metrics", []string{"Host: localhost"}, 401},
		{far, "GET /healthz/../v1/status", nil, 401},
		{far, "GET /", []string{basic}, 200},
		{far, "GET /v1/status", []string{bearer}, 200},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, body := testbed.Fetch(t, http.DefaultClient, method, "http://"+c.host+":"+port+path, holdA, c.header...)
		assert.Equal(t, c.want, status, "%+v: %s", c, body)
	}
	assert.Equal(t, []string{"a", "b"}, s.Answering())

	testbed.Write(t, s.Path("admin.token"), "rotated\r\n")
	for header, want := range map[string]int{bearer: 401, "Authorization: Bearer rotated": 200} {
		status, _ := testbed.Fetch(t, http.DefaultClient, "POST", "http://"+far+":"+port+"/v1/events", holdA, header)
		assert.Equal(t, want, status)
	}
	assert.Equal(t, []string{"b"}, s.Answering())
	assert.Contains(t, s.Status().Holds[0].By, far)
}

func TestThePortWithTLSAndNoToken(t *testing.T) {
	address := testbed.Address()
	s := e2e.NewSite(t, "admin: {listen: '"+address+"', tls: {cert_file: admin.pem}}\nsources: [{name: late, type: file, path: late.yaml}]\n")
	testbed.Write(t, s.Path("admin.pem"), testbed.NewCert(t, "admin").PEM())
	s.Start()
	status := func(method, path string) int {
		status, _ := testbed.Fetch(t, &http.Client{Transport: &http.Transport{TLSClientConfig: testbed.AnyCert("")}}, method, "https://"+address+path, "[]", "Authorization: Bearer ")
		return status
	}
	assert.Equal(t, []int{200, 403, 200, 503}, []int{status("GET", "/v1/status"), status("POST", "/v1/events"), status("GET", "/readyz"), status("GET", "/readyz?sources")})
	testbed.Write(t, s.Path("late.yaml"), "services: []")
	testbed.Eventually(t, "the source has synced", func() bool { return status("GET", "/readyz?sources") == 200 })

	s.Configure("")
	assert.Contains(t, s.AwaitProblem(lb.ProblemRejected).Message, "admin: cannot change without a restart")
}

func TestMetricsAndAlerts(t *testing.T) {
	address, exporter := testbed.Address(), testbed.Address()
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a"), testbed.StartApp(t, "b"))+fmt.Sprintf(
		"admin: {listen: %q}\nhaproxy: {binary: %q, exporter: %q}\nsources: [{name: apps, type: file, path: apps.yaml}]\n---\nlisteners: [{name: s, bind: %q, protocol: https, certificates: c.pem}]\n",
		address, testbed.HAProxy(t), exporter, testbed.Address()))
	testbed.Write(t, s.Path("c.pem"), testbed.NewCert(t, "shop.test").PEM())
	s.Start()
	s.Run(0, "drain", "shop/a")
	s.Run(0, "start", "shop/a")
	s.AwaitOutput("reloaded", "events")
	s.Run(0, "hold", "shop/b")
	_, err := testbed.Ask(s.Path(".lbctl", "haproxy.sock"), "set server shop/a weight 0")
	require.NoError(t, err)
	s.AwaitOutput("repaired", "events")

	assert.Equal(t, "a", s.Who("", "/"))
	var metrics string
	testbed.Eventually(t, "the request is counted", func() bool {
		_, metrics = testbed.Fetch(t, http.DefaultClient, "GET", "http://"+address+"/metrics", "")
		return strings.Contains(metrics, `lbctl_service_requests_total{service="shop"} 1`)
	})
	for _, line := range []string{
		`endpoints{service="shop",state="serving"} 1`, `endpoints{service="shop",state="held"} 1`, `reloads_total{reason="readd"} 1`, `reloads_total{reason="service"} 0`,
		`drains_total{outcome="finished"} 2`, `drift_repairs_total 1`, `source_up{source="apps"} 0`, `problems{kind="source-failing"} 1`, `ready 1`,
		`service_errors_total{service="shop"} 0`, `service_waiting_requests{service="shop"} 0`,
	} {
		assert.Contains(t, metrics, "\nlbctl_"+line+"\n")
	}
	assert.Regexp(t, `\nlbctl_apply_duration_seconds_count [1-9]`, metrics)
	grafana := testbed.Read(t, testbed.Root("deploy/grafana.json"))
	for _, name := range regexp.MustCompile(`lbctl_\w+`).FindAllString(grafana+testbed.Read(t, testbed.Root("deploy/alerts.yaml"))+testbed.Read(t, testbed.Root("docs/monitoring.md")), -1) {
		if !regexp.MustCompile(`member|last_sync`).MatchString(name) { // those need a fleet, and a source that has synced
			assert.Contains(t, metrics, "\n"+name)
		}
	}
	_, own := testbed.Fetch(t, http.DefaultClient, "GET", "http://"+exporter+"/metrics", "")
	assert.Contains(t, own, `haproxy_server_weight{proxy="shop",server="a"} 100`)

	testbed.Need(t, "promtool")
	testbed.Write(t, s.Path("metrics"), metrics)
	testbed.Command(t, "sh", "-c", `promtool check metrics <"$0"`, s.Path("metrics"))
	testbed.Command(t, "promtool", "test", "rules", "testdata/alerts.yaml")
	testbed.Write(t, s.Path("panels.yaml"), queriesAsRules(t, grafana))
	assert.Contains(t, testbed.Command(t, "promtool", "check", "rules", s.Path("panels.yaml")), "12 rules found")
}

// queriesAsRules returns the queries of a Grafana dashboard, in a form that promtool can check.
func queriesAsRules(t *testing.T, dashboard string) string {
	var parsed struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(dashboard, "$__rate_interval", "1m")), &parsed))
	text := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range parsed.Panels {
		for j, target := range panel.Targets {
			text += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	return text
}

func TestSystemdIsToldWhenHAProxyServes(t *testing.T) {
	s := e2e.NewSite(t, e2e.ShopOf(testbed.StartApp(t, "a")))
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: s.Path("notify")})
	require.NoError(t, err)
	defer func() { _ = systemd.Close() }()
	hear := func() string {
		message := make([]byte, 64)
		_ = systemd.SetReadDeadline(time.Now().Add(testbed.Patience))
		n, _ := systemd.Read(message)
		return string(message[:n])
	}
	cmd := exec.Command("lbctl", "run", "-c", s.Path("lbctl.yaml"), "--log-format", "json") //nolint:noctx // Launch ends it
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+s.Path("notify"))
	daemon := testbed.Launch(t, cmd)
	require.Equal(t, "READY=1", hear())
	assert.Equal(t, "a", s.Who("", "/"))
	daemon.Signal(os.Interrupt)
	assert.Equal(t, "STOPPING=1", hear())
	assert.Zero(t, daemon.ExitCode(t))
	assert.Regexp(t, `^(\{.*"level":"info".*\}\n)+$`, daemon.Output())
}
