package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// lastRelease returns the name of the program that scripts/get-servers has built from it.
func lastRelease(t *testing.T) string {
	program := "lbctl-" + strings.TrimSpace(testbed.Read(t, testbed.Root("scripts/last-release")))
	testbed.Need(t, program)
	return program
}

// newSite is [e2e.NewSite] for a test that runs several.
func newSite(t *testing.T, lines string) *e2e.Site {
	s := &e2e.Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	s.Configure(lines)
	return s
}

// newerFormat is what the last release says of all that this one stores.
const newerFormat = "has format 3, and this lbctl reads format 2"

func TestTheReleaseRefusesAStateFileThatThisOneHasOpened(t *testing.T) {
	t.Parallel()
	release, app := lastRelease(t), testbed.StartApp(t, "a")
	s := newSite(t, "")
	s.StartReleased(release)
	s.ApplyShop(0, app, "allow: [192.0.2.1]", "")
	s.ShutDown()

	s.Start()
	assert.Equal(t, []string{"a", "403"}, []string{s.Who("", "/"), s.Who("", "/admin")})
	s.ShutDown()
	s.LaunchReleased(release)
	assert.Equal(t, 1, s.Daemon.ExitCode(t))
	assert.Contains(t, s.Daemon.Output(), newerFormat)

	s.Start()
	assert.Equal(t, []string{"a", "403"}, []string{s.Who("", "/"), s.Who("", "/admin")}, "it was left as it was")
}

func TestAMemberOfTheReleaseStopsFollowingAndServesOn(t *testing.T) {
	t.Parallel()
	release, etcd, app := lastRelease(t), testbed.StartEtcd(t), testbed.StartApp(t, "a")
	const member = "fleet: {name: edge, member: %s, etcd: [%q], ttl: 2s}\n"
	old, present := newSite(t, fmt.Sprintf(member, "old", etcd.URL)), newSite(t, fmt.Sprintf(member, "new", etcd.URL))
	old.StartReleased(release)
	testbed.Eventually(t, "it has joined", func() bool { return e2e.AllAreLive(old.Status().Fleet, 1) })
	old.ApplyShop(0, app, "allow: [192.0.2.2]", "strip_prefix: true")

	present.Start()
	testbed.Eventually(t, "the newcomer has read the log", func() bool { return present.Who("", "/admin") == "403" })
	assert.Contains(t, old.AwaitProblem(fleet.ProblemFleetFailing).Message, newerFormat)
	assert.Contains(t, present.ApplyShop(1, app, "basic_auth: {users: ['"+e2e.SHAUser+"']}", ""), "not every member has confirmed it")
	assert.Equal(t, []string{"a", "403", "401"}, []string{old.Who("", "/"), old.Who("", "/admin"), present.Who("", "/admin")})

	old.ShutDown()
	old.Start()
	testbed.Eventually(t, "the upgraded member has caught up", func() bool { return old.Who("", "/admin") == "401" })
}

func TestApplyReadsAFileOfUsersWhereItRuns(t *testing.T) {
	s := e2e.NewSite(t, "").Start()
	testbed.Write(t, s.Path("team", "htpasswd"), e2e.SHAUser+"\r\n")
	testbed.Write(t, s.Path("team", "shop.yaml"), `
x-auth: &auth {file: htpasswd, realm: "123"}
services:
  - {name: shop, basic_auth: {<<: *auth}, max_body: 1KB, routes: [{headers: {X-Beta: yes}, respond: {body: "a\n"}, rate_limit: {requests: 9, per: 1m}}]}
`)
	assert.NotContains(t, s.Run(0, "diff", "-f", "team/shop.yaml", "--owner", "team"), e2e.SHAUser[9:])
	s.Run(0, "apply", "-f", "team/shop.yaml", "--owner", "team")
	header := []string{"X-Beta: yes", "Authorization: Basic c2hhOnNlY3JldA=="}
	assert.Equal(t, "a\n", s.Do(traffic.Request{Header: header}).Body)
	assert.Equal(t, 413, s.Do(traffic.Request{Header: header, Body: strings.Repeat("x", 1025)}).Status)
	assert.Contains(t, s.Do(traffic.Request{Header: header[:1]}).Header.Get("WWW-Authenticate"), `realm="123"`)

	assert.Contains(t, s.Run(0, "why", "http://x/"), "no route takes x/")
	assert.Contains(t, s.Run(0, "why", "http://x/", "-H", header[0]), "basic_auth answers 401")
	assert.Contains(t, s.Run(0, "why", "http://x/", "-X", "put", "-H", header[0], "-H", header[1], "--client", "::1"), "respond answers 200")
	assert.Contains(t, s.Run(2, "why", "http://x/", "--client", "me"), `"me" is not an IP address`)

	testbed.Write(t, s.Path("team", "htpasswd"), "ada:plain\n")
	assert.Regexp(t, `shop.yaml:\d.*basic_auth.file: line 1 of`, s.Run(2, "apply", "-f", "team/shop.yaml", "--owner", "team"))
}

// inventoryOf is all that an upgrade must keep.
func inventoryOf(s *e2e.Site) (lines []string) {
	status := s.Status()
	for _, e := range s.Endpoints() {
		lines = append(lines, fmt.Sprint(e.Service, e.ID, e.Owner, e.Address, e.Weight, e.Generation, e.State))
	}
	for _, h := range status.Holds {
		lines = append(lines, h.String())
	}
	return lines
}

func TestAnUpgradeFromTheReleaseFailsNoRequestAndLosesNothing(t *testing.T) {
	t.Parallel()
	release := lastRelease(t)
	for name, members := range map[string]int{"alone": 1, "fleet": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, held := testbed.StartApp(t, "a"), testbed.StartApp(t, "b"), testbed.StartApp(t, "held")
			config := fmt.Sprintf("haproxy: {binary: %q, keep_running: true}\n", testbed.HAProxy(t))
			if members > 1 {
				config += fmt.Sprintf("fleet: {name: edge, member: NAME, etcd: [%q], ttl: 2s}\n", testbed.StartEtcd(t).URL)
			}
			var sites []*e2e.Site
			for i := range members {
				sites = append(sites, newSite(t, strings.Replace(config, "NAME", fmt.Sprint("lb", i), 1)))
				sites[i].StartReleased(release)
			}
			first, last := sites[0], sites[members-1]
			awaitMembers := func() {
				for _, s := range sites {
					testbed.Eventually(t, "all are in touch", func() bool { return members == 1 || e2e.AllAreLive(s.Status().Fleet, members) })
				}
			}
			awaitMembers()
			testbed.Write(t, first.Path("shop.yaml"), fmt.Sprintf(`services: [{name: shop, retries: 0, health: {path: /healthz}, sticky: {cookie: s},
  routes: [{}, {path: /admin, allow: [192.0.2.1]}], endpoints: [{id: a, address: %q}, {id: held, address: %q}]}]`, a.Address, held.Address))
			first.Run(0, "apply", "-f", "shop.yaml", "--owner", "team")
			first.Run(0, "add", "shop/b", b.Address, "--wait")
			first.Run(0, "hold", "shop/held")

			var loads []func() traffic.Tally
			for _, s := range sites {
				s.AwaitAnswering("a", "b")
				loads = append(loads, s.Load())
			}
			stuck := first.Do(traffic.Request{})
			cookie, _, _ := strings.Cut(stuck.Header.Get("Set-Cookie"), ";")
			for _, s := range sites {
				testbed.Eventually(t, "both serve", func() bool { return strings.Count(fmt.Sprint(inventoryOf(s)), "serving") == 2 })
				before, worker, master := inventoryOf(s), s.Worker(), s.Status().HAProxy.Master
				s.ShutDown()
				s.Start()
				testbed.Eventually(t, "the new config is loaded", func() bool { return s.Worker() != worker && s.Status().HAProxy.PendingReload == "" })
				awaitMembers()
				assert.Equal(t, before, inventoryOf(s))
				assert.Equal(t, master, s.Status().HAProxy.Master)
				assert.Equal(t, "403", s.Who("", "/admin"))
				for range 3 {
					assert.Equal(t, stuck.Body, s.Do(traffic.Request{Header: []string{"Cookie: " + cookie}}).Body)
				}

				last.Run(0, "drain", "shop/b") // in a fleet, at first on the member that has yet to be upgraded
				b.Restart()
				last.Run(0, "start", "shop/b", "--wait")
			}
			for _, stop := range loads {
				t.Logf("%d requests, and none failed", stop().Sent)
			}
		})
	}
}
