package daemon_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

const teamServices = `services:
  - name: shop
    health: {interval: 1m30s, timeout: 10s}
    timeouts: {unserved: 0s}
    max_body: 1KB
    error_pages: {503: "<p>soon</p>"}
    endpoints: [{id: a, address: %q, weight: 7}]
    routes: [{}, {host: "*.x", deny: [192.0.2.1]}, {host: a.x}, {host: a.x, path: /api, methods: [GET]}, {host: "**.x"}]
`

func TestABackupBringsBackWhatWasAppliedOnANewMachine(t *testing.T) {
	s := e2e.NewSite(t, "").Start()
	testbed.Write(t, s.Path("team.yaml"), fmt.Sprintf(teamServices, testbed.StartApp(t, "a").Address))
	s.Run(0, "apply", "-f", "team.yaml", "--owner", "team")
	s.Run(0, "hold", "--node", "rack-7")
	s.Run(0, "backup", "state.backup")
	revision := s.Status().Revision
	s.Run(0, "restore", "state.backup")
	assert.Equal(t, revision, s.Status().Revision, "nothing differed")

	fresh := &e2e.Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	fresh.Configure("")
	fresh.Start()
	backup := testbed.Read(t, s.Path("state.backup"))
	unsummed := regexp.MustCompile(`"sha256":"\w+",`).ReplaceAllString(backup, "") // as the first releases wrote it
	for text, damaged := range map[string]string{
		"is cut short":            backup[:len(backup)/2],
		"is no backup":            "{}",
		"upgrade lbctl":           strings.Replace(backup, `"lbctl_backup":1`, `"lbctl_backup":2`, 1),
		"fails its checksum":      strings.Replace(backup, `192.0.2.1`, `192.0.2.7`, 1),
		"a later lbctl":           strings.Replace(unsummed, `"deny"`, `"forbid"`, 1),
		"is damaged: definitions": strings.Replace(unsummed, `192.0.2.1`, `10.0.0.0/0`, 1),
	} {
		testbed.Write(t, fresh.Path("bad"), damaged)
		assert.Contains(t, fresh.Run(2, "restore", "bad"), text)
	}
	testbed.Write(t, fresh.Path("old"), unsummed)
	fresh.Run(0, "restore", "old")
	fresh.Run(0, "restore", s.Path("state.backup"))
	fresh.ShutDown()
	fresh.Start().AwaitAnswering("a")
	assert.Equal(t, "rack-7", fresh.Status().Holds[0].Node)
	assert.Regexp(t, `a.x/api \(prefix, GET\).*\n.* a.x/ .*\n.* \*\.x/ .* deny, error_pages, max_body.*\n.* \*\*\.x/ .*\n.* \*/ `, fresh.Run(0, "routes"))
}

func TestTheCommandsReachADaemonByURLAndAnOwnerReadsBack(t *testing.T) {
	base := "http://" + testbed.Address()
	s := e2e.NewSite(t, fmt.Sprintf("admin: {listen: %q, token_file: token}\n", base[len("http://"):])).Start()
	token := strings.TrimSpace(testbed.Read(t, s.Path("token")))
	far := &e2e.Site{Front: s.Front, Dir: testbed.Dir(t), Env: []string{"LBCTL_URL=" + base}}
	testbed.Write(t, far.Path("team.yaml"), fmt.Sprintf(teamServices, testbed.StartApp(t, "a").Address))
	assert.Contains(t, far.Run(2, "apply", "-f", "team.yaml", "--owner", "team"), "set LBCTL_TOKEN")
	far.Run(0, "apply", "-f", "team.yaml", "--owner", "team", "--token-file", s.Path("token"))

	status, _ := testbed.Fetch(t, http.DefaultClient, http.MethodGet, base+"/v1/owners/team", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	status, document := testbed.Fetch(t, http.DefaultClient, http.MethodGet, base+"/v1/owners/team", "", "Authorization: Bearer "+token)
	require.Equal(t, http.StatusOK, status)
	assert.Contains(t, document, `"interval":"1m30s"`)
	testbed.Write(t, far.Path("back.json"), document)
	revision := s.Status().Revision
	far.Env = append(far.Env, "LBCTL_TOKEN="+token)
	far.Run(0, "apply", "-f", "back.json", "--owner", "team")
	assert.Equal(t, revision, s.Status().Revision, "it is what was applied")

	s.AwaitAnswering("a")
	stop, worker := s.Load(), s.Status().HAProxy.Worker
	assert.Contains(t, far.Run(0, "reload"), "is reloaded, to worker")
	assert.NotEqual(t, worker, s.Status().HAProxy.Worker)
	stop()
	assert.Equal(t, far.Run(0, "version"), far.Run(0, "--version"))
}

func TestABackupThatIsLargerThanAnyDocumentIsRestored(t *testing.T) {
	s := e2e.NewSite(t, "").Start()
	s.Run(0, "backup", "small")
	testbed.Write(t, s.Path("large"), testbed.Read(t, s.Path("small"))+strings.Repeat(" ", config.MaxSize))
	s.Run(0, "restore", "large")
}

func TestARestoreInAFleetReplaysNoStop(t *testing.T) {
	etcd, a, b := testbed.StartEtcd(t), testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
	var members []*e2e.Site
	for _, name := range []string{"one", "two"} {
		s := &e2e.Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
		s.Configure(e2e.ShopOf(a, b) + fmt.Sprintf("fleet: {name: edge, member: %s, etcd: [%q]}\n", name, etcd.URL))
		members = append(members, s.Start())
	}
	first := members[0]
	testbed.Eventually(t, "both have joined", func() bool { return e2e.AllAreLive(first.Status().Fleet, 2) })
	first.Run(0, "stop", "shop/a")
	first.Run(0, "backup", "state.backup")
	first.Run(0, "start", "shop/a", "--wait")
	first.Run(0, "stop", "shop/b")
	first.Run(0, "restore", "state.backup")
	for _, s := range members {
		assert.Equal(t, []string{"a"}, s.Answering())
	}
}
