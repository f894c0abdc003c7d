package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// lastRelease returns the name of the program that scripts/get-servers has built from it.
func lastRelease(t *testing.T) string {
	program := "lbctl-" + strings.TrimSpace(testbed.Read(t, testbed.Root("scripts/last-release")))
	testbed.Need(t, program)
	return program
}

// newReleasedSite is newSite for a test that runs several.
func newReleasedSite(t *testing.T, lines string) *site {
	s := &site{Front: testbed.Front{T: t, Address: testbed.Address()}, dir: testbed.Dir(t)}
	s.configure(lines)
	return s
}

func (s *site) launchReleased(release string) {
	cmd := exec.Command(release, "run") //nolint:noctx // Launch ends it
	cmd.Dir = s.dir
	s.daemon = testbed.Launch(s.T, cmd)
}

func (s *site) startReleased(release string) {
	s.T.Helper()
	s.launchReleased(release)
	testbed.Eventually(s.T, "the release is ready", func() bool { return s.status().Ready })
}

func (s *site) shutDown() {
	s.T.Helper()
	s.daemon.Signal(syscall.SIGTERM)
	require.Zero(s.T, s.daemon.ExitCode(s.T), s.daemon.Output())
}

// applyShop gives the owner "team" a service with some more keys, on a route for /admin or on itself.
func (s *site) applyShop(code int, app *testbed.App, onRoute, onService string) string {
	s.T.Helper()
	testbed.Write(s.T, s.path("shop.yaml"), fmt.Sprintf(`services:
  - {name: shop, health: {type: none}, endpoints: [{id: a, address: %q}], routes: [{}, {path: /admin, %s}], %s}`,
		app.Address, onRoute, onService))
	return s.lbctl(code, "apply", "-f", "shop.yaml", "--owner", "team")
}

// newerFormat is what the last release says of all that this one stores.
const newerFormat = "has format 3, and this lbctl reads format 2"

func TestTheReleaseRefusesAStateFileThatThisOneHasOpened(t *testing.T) {
	t.Parallel()
	release, app := lastRelease(t), testbed.StartApp(t, "a")
	s := newReleasedSite(t, "")
	s.startReleased(release)
	s.applyShop(0, app, "allow: [192.0.2.1]", "")
	s.shutDown()

	s.start()
	assert.Equal(t, []string{"a", "403"}, []string{s.Who("", "/"), s.Who("", "/admin")})
	s.shutDown()
	s.launchReleased(release)
	assert.Equal(t, 1, s.daemon.ExitCode(t))
	assert.Contains(t, s.daemon.Output(), newerFormat)

	s.start()
	assert.Equal(t, []string{"a", "403"}, []string{s.Who("", "/"), s.Who("", "/admin")}, "it was left as it was")
}

func TestAMemberOfTheReleaseStopsFollowingAndServesOn(t *testing.T) {
	t.Parallel()
	release, etcd, app := lastRelease(t), testbed.StartEtcd(t), testbed.StartApp(t, "a")
	const member = "fleet: {name: edge, member: %s, etcd: [%q], ttl: 2s}\n"
	old, present := newReleasedSite(t, fmt.Sprintf(member, "old", etcd.URL)), newReleasedSite(t, fmt.Sprintf(member, "new", etcd.URL))
	old.startReleased(release)
	testbed.Eventually(t, "it has joined", func() bool { return allAreLive(old.status().Fleet, 1) })
	old.applyShop(0, app, "allow: [192.0.2.2]", "strip_prefix: true")

	present.start()
	testbed.Eventually(t, "the newcomer has read the log", func() bool { return present.Who("", "/admin") == "403" })
	assert.Contains(t, old.awaitProblem(fleet.ProblemFleetFailing).Message, newerFormat)
	assert.Contains(t, present.applyShop(1, app, "basic_auth: {users: ['"+shaUser+"']}", ""), "not every member has confirmed it")
	assert.Equal(t, []string{"a", "403", "401"}, []string{old.Who("", "/"), old.Who("", "/admin"), present.Who("", "/admin")})

	old.shutDown()
	old.start()
	testbed.Eventually(t, "the upgraded member has caught up", func() bool { return old.Who("", "/admin") == "401" })
}

func TestApplyReadsAFileOfUsersWhereItRuns(t *testing.T) {
	s := newSite(t, "").start()
	testbed.Write(t, s.path("team", "htpasswd"), shaUser+"\r\n")
	testbed.Write(t, s.path("team", "shop.yaml"), `
x-auth: &auth {file: htpasswd, realm: "123"}
services:
  - {name: shop, basic_auth: {<<: *auth}, max_body: 1KB, routes: [{headers: {X-Beta: yes}, respond: {body: "a\n"}, rate_limit: {requests: 9, per: 1m}}]}
`)
	assert.NotContains(t, s.lbctl(0, "diff", "-f", "team/shop.yaml", "--owner", "team"), shaUser[9:])
	s.lbctl(0, "apply", "-f", "team/shop.yaml", "--owner", "team")
	header := []string{"X-Beta: yes", "Authorization: Basic c2hhOnNlY3JldA=="}
	assert.Equal(t, "a\n", s.Do(traffic.Request{Header: header}).Body)
	assert.Equal(t, 413, s.Do(traffic.Request{Header: header, Body: strings.Repeat("x", 1025)}).Status)
	assert.Contains(t, s.Do(traffic.Request{Header: header[:1]}).Header.Get("WWW-Authenticate"), `realm="123"`)

	assert.Contains(t, s.lbctl(0, "why", "http://x/"), "no route takes x/")
	assert.Contains(t, s.lbctl(0, "why", "http://x/", "-H", header[0]), "basic_auth answers 401")
	assert.Contains(t, s.lbctl(0, "why", "http://x/", "-X", "put", "-H", header[0], "-H", header[1], "--client", "::1"), "respond answers 200")
	assert.Contains(t, s.lbctl(2, "why", "http://x/", "--client", "me"), `"me" is not an IP address`)

	testbed.Write(t, s.path("team", "htpasswd"), "ada:plain\n")
	assert.Regexp(t, `shop.yaml:\d.*basic_auth.file: line 1 of`, s.lbctl(2, "apply", "-f", "team/shop.yaml", "--owner", "team"))
}

// inventoryOf is all that an upgrade must keep.
func inventoryOf(s *site) (lines []string) {
	status := s.status()
	for _, e := range endpointsWhere(status.Services, func(lb.EndpointStatus) bool { return true }) {
		lines = append(lines, fmt.Sprint(selectorOf(e), e.Owner, e.Address, e.Weight, e.Generation, e.State))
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
			var sites []*site
			for i := range members {
				sites = append(sites, newReleasedSite(t, strings.Replace(config, "NAME", fmt.Sprint("lb", i), 1)))
				sites[i].startReleased(release)
			}
			first, last := sites[0], sites[members-1]
			awaitMembers := func() {
				for _, s := range sites {
					testbed.Eventually(t, "all are in touch", func() bool { return members == 1 || allAreLive(s.status().Fleet, members) })
				}
			}
			awaitMembers()
			testbed.Write(t, first.path("shop.yaml"), fmt.Sprintf(`services: [{name: shop, retries: 0, health: {path: /healthz}, sticky: {cookie: s},
  routes: [{}, {path: /admin, allow: [192.0.2.1]}], endpoints: [{id: a, address: %q}, {id: held, address: %q}]}]`, a.Address, held.Address))
			first.lbctl(0, "apply", "-f", "shop.yaml", "--owner", "team")
			first.lbctl(0, "add", "shop/b", b.Address, "--wait")
			first.lbctl(0, "hold", "shop/held")

			var loads []func() traffic.Tally
			for _, s := range sites {
				s.AwaitAnswering("a", "b")
				loads = append(loads, s.Load())
			}
			stuck := first.Do(traffic.Request{})
			cookie, _, _ := strings.Cut(stuck.Header.Get("Set-Cookie"), ";")
			for _, s := range sites {
				testbed.Eventually(t, "both serve", func() bool { return strings.Count(fmt.Sprint(inventoryOf(s)), "serving") == 2 })
				before, worker, master := inventoryOf(s), s.worker(), s.status().HAProxy.Master
				s.shutDown()
				s.start()
				testbed.Eventually(t, "the new config is loaded", func() bool { return s.worker() != worker && s.status().HAProxy.PendingReload == "" })
				assert.Equal(t, before, inventoryOf(s))
				assert.Equal(t, master, s.status().HAProxy.Master)
				assert.Equal(t, "403", s.Who("", "/admin"))
				for range 3 {
					assert.Equal(t, stuck.Body, s.Do(traffic.Request{Header: []string{"Cookie: " + cookie}}).Body)
				}
			}
			awaitMembers()
			first.lbctl(0, "drain", "shop/b")
			b.Restart()
			last.lbctl(0, "start", "shop/b", "--wait")
			for _, stop := range loads {
				t.Logf("%d requests, and none failed", stop().Sent)
			}
		})
	}
}

func allAreLive(f *fleet.Status, n int) bool {
	return f != nil && f.Error == "" && len(f.Members) == n && !slices.ContainsFunc(f.Members, func(m fleet.MemberStatus) bool { return !m.Live })
}
