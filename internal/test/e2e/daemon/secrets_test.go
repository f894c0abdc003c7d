package daemon_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestValuesFromFilesAndVariablesAreFollowedAndNeverShown(t *testing.T) {
	app := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("X-Team"), "|", r.Header.Get("X-Org"))
	})
	config := fmt.Sprintf(`
rule_sets: {org: {request_headers: {X-Org: "${env:ORG}"}}}
services:
  - name: shop
    use: [org]
    routes: [{}, {path: "/${env:HOOK}", respond: {body: "${env:ORG}"}}]
    request_headers: {X-Team: "Team ${file:team}"}
    endpoints: [{id: a, address: %q}]
`, app.Address)
	s := e2e.NewSite(t, config)
	s.Env = []string{`ORG=zq "org" & co/1`, "HOOK=zqhook"}
	assert.Contains(t, s.Run(2, "run"), "lbctl.yaml:11: X-Team: ${file:team}: open ")
	testbed.Write(t, s.Path("team"), "zq-first\n")
	s.Daemon = s.Launch("run", "--log-level", "debug")
	testbed.Eventually(t, "it serves", func() bool { return s.Status().Ready })
	s.AwaitAnswering(`Team zq-first|zq "org" & co/1`)

	testbed.Write(t, s.Path("team"), "zq-second\n")
	s.AwaitAnswering(`Team zq-second|zq "org" & co/1`)
	testbed.Write(t, s.Path("team"), "zq-third-"+strings.Repeat("zq", 200)+"\x01")
	s.AwaitProblem(lb.ProblemRejected)
	assert.Equal(t, `Team zq-second|zq "org" & co/1`, s.Who("", "/"))
	shown := s.Run(2, "check") + s.Run(1, "doctor") + fmt.Sprint(s.Status().Problems)
	testbed.Write(t, s.Path("team"), "zq-fourth\n")
	s.AwaitAnswering(`Team zq-fourth|zq "org" & co/1`)

	without := strings.NewReplacer("use: [org]", "", `"Team ${file:team}"`, "x", "/${env:HOOK}", "/b").Replace(testbed.Read(t, s.Path("lbctl.yaml")))
	testbed.Write(t, s.Path("next.yaml"), without)
	assert.Contains(t, s.Run(0, "diff"), "No change")
	for _, command := range []string{
		"routes", "routes --json", "status --json", "events", "render --maps", "diff -f next.yaml", "why shop", "why http://a/", "backup -",
	} {
		shown += s.Run(0, strings.Fields(command)...)
	}
	for _, path := range []string{"/v1/owners/config", "/dashboard/overview?view=routes", "/dashboard/overview?service=shop", "/metrics"} {
		status, body := s.Call("GET", path, "")
		assert.Equal(t, http.StatusOK, status, path)
		shown += body
	}
	for line := range strings.Lines(shown + s.Daemon.Output()) {
		assert.NotContains(t, line, "zq")
	}
	assert.Contains(t, shown, "X-Team: Team <hidden>")
}

func TestTheDashboardBehindARouteAndATokenThatOnlyReads(t *testing.T) {
	admin := testbed.Address()
	s := e2e.NewSite(t, fmt.Sprintf(`
admin: {listen: %q, token_file: admin.token, read_token_file: read.token}
services:
  - name: shop
    routes: [{}]
    basic_auth: {users: [%q]}
    request_headers: {Authorization: "Bearer ${file:read.token}"}
    endpoints: [{id: own, address: %[1]q}, {id: a, address: "127.0.0.1:1", backup: true}]
`, admin, e2e.SHAUser)).Start()
	s.Run(0, "wait", "shop")
	tokenIn := func(file string) string { return strings.TrimSpace(testbed.Read(t, s.Path(file))) }
	login, reader := testbed.Login("sha", "secret"), "Authorization: Bearer "+tokenIn("read.token")
	for _, c := range []struct {
		address, request string
		header           []string
		want             int
	}{
		{admin, "GET /v1/status", []string{reader, "Host: far.test"}, 200},
		{admin, "GET /v1/owners/config", []string{reader}, 403},
		{admin, "POST /v1/backup", []string{reader}, 403},
		{admin, "POST /v1/events", []string{reader}, 403},
		{s.Address, "GET /", nil, 401},
		{s.Address, "GET /", []string{login}, 200},
		{s.Address, "GET /dashboard/overview", []string{login}, 200},
		{s.Address, "POST /v1/events", []string{login}, 403},
		{s.Address, "POST /v1/events", []string{login, "Lbctl-Token: wrong"}, 401},
		{s.Address, "POST /v1/events", []string{login, "Lbctl-Token: " + tokenIn("admin.token"), "Origin: http://" + s.Address}, 200},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, body := testbed.Fetch(t, http.DefaultClient, method, "http://"+c.address+path, holdA, c.header...)
		assert.Equal(t, c.want, status, "%v: %s", c, body)
	}
}
