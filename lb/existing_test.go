package lb_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// newShopSystem has a listen section "shop", with the app as its server, and two slots that can take any address.
func newShopSystem(t *testing.T, app *testbed.App) *system {
	s := newSystem(t, false)
	s.theirs.Address = testbed.Address()
	s.rewrite(fmt.Sprintf(`global
  server-state-file %s/their.state
%s  option idle-close-on-response
  load-server-state-from-file global
listen shop
  bind %s
  option httpchk GET /healthz
  timeout check 10s
  default-server check inter 50ms rise 1
  server a %s
  server spare 127.0.0.1:1 disabled
  server-template fixed 2 127.0.0.1:1 disabled
  %s
`, s.dir, plainConfig, s.theirs.Address, app.Address, haproxy.SlotLine(1, 2)))
	return s
}

func (s *system) rewrite(text string) {
	s.text = text
	testbed.Write(s.t, s.config, text)
}

// reload is the system's own.
func (s *system) reload(b *testbed.Balancer, process *testbed.Process) {
	reloads := len(b.Records(lb.KindReloaded))
	process.Signal(syscall.SIGUSR2)
	testbed.Eventually(s.t, "their reload is noticed", func() bool { return len(b.Records(lb.KindReloaded)) > reloads })
}

func TestTheServersOfAnExistingBackendAreEndpoints(t *testing.T) {
	a, second := twoApps(t)
	third, fourth := testbed.StartApp(t, "c"), testbed.StartApp(t, "d")
	s := newShopSystem(t, a)
	b, ours := s.attach(lb.HAProxy{BaseConfig: s.config}, lb.Service{Name: "shop", Backend: lb.BackendExisting})
	process := s.start("-f", ours)
	b.Await(lb.Serving, "shop/a")
	assert.Equal(t, lb.Stopped, b.Endpoint("shop/spare").State)
	stop := s.theirs.Load()

	third.Sick.Store(true)
	b.Send(add(second), add(third))
	_, err := b.ApplyContext(t.Context(), add(fourth))
	require.ErrorIs(t, err, lb.ErrRejected, "it is stored, and has no slot")
	b.Await(lb.Serving, "shop/b")
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, `can take d at `+fourth.Address+`: add "server-template lbctl 5-14 `)
	awaitChecks(t, third)
	assert.Equal(t, []string{"a", "b"}, s.theirs.Answering())
	b.Send(event(lb.Remove, "c"))
	b.Await(lb.Serving, "shop/d")

	result, err := b.Drain(testbed.Context(t), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{Hold: true})
	require.NoError(t, err)
	require.Equal(t, drain.Finished, result.Outcome)
	served := a.Served.Load()
	forceReload(b, "b")
	b.Await(lb.Serving, "shop/b")
	s.reload(b, process)
	b.Stop()
	worker := b.Ask("show info")
	process.Signal(syscall.SIGUSR2)
	testbed.Eventually(t, "it has reloaded with no lbctl", func() bool {
		now, err := testbed.Ask(filepath.Join(b.Config.StateDir, "haproxy.sock"), "show info")
		return err == nil && pidLine.FindString(now) != pidLine.FindString(worker)
	})
	assert.Equal(t, []string{"b", "d"}, s.theirs.Answering())
	b = testbed.Run(t, b.Config)
	b.Await(lb.Serving, "shop/b", "shop/d")
	assert.Equal(t, served, a.Served.Load())
	assert.Zero(t, third.Served.Load())
	counts, err := b.Traffic(t.Context(), "shop")
	require.NoError(t, err)
	assert.Equal(t, []bool{false, true}, []bool{counts[0].Up, counts[1].Up}, "of a and b")
	why, err := b.Explain(t.Context(), "shop/d")
	require.NoError(t, err)
	assert.True(t, why[0].OK, why[0].Steps)

	b.Send(event(lb.Release, "a"))
	s.theirs.AwaitAnswering("a", "b", "d")
	b.Settle()
	third.Sick.Store(false)
	b.Await(lb.Serving, "shop/a")
	a.Sick.Store(true) // so that it has a row in the state file
	b.Await(lb.Down, "shop/a")
	s.rewrite(strings.Replace(s.text, a.Address, third.Address, 1))
	require.NoError(t, b.Reload(testbed.Context(t)))
	s.theirs.AwaitAnswering("b", "c", "d")
	stop()

	b.Ask("set server shop/a weight 0")
	b.Await(lb.Down, "shop/a")
	b.Ask("set server shop/a weight 5")
	b.Await(lb.Serving, "shop/a")
	b.Settle()
	b.Send(event(lb.Hold, "a"))
	b.Config.Services = nil
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	s.theirs.AwaitAnswering("c")
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)
}

var pidLine = regexp.MustCompile(`(?m)^Pid: \d+`)

func TestCheckNamesWhatAnExistingBackendLacks(t *testing.T) {
	t.Parallel()
	s := newShopSystem(t, testbed.StartApp(t, "a"))
	good := s.text
	check := func(service lb.Service) error {
		return lb.Check(t.Context(), lb.Config{HAProxy: lb.HAProxy{Binary: testbed.HAProxy(t), BaseConfig: s.config}, Services: []lb.Service{service}})
	}
	shop := lb.Service{Name: "shop", Backend: lb.BackendExisting}
	require.NoError(t, check(shop), "no listener is needed")
	for _, line := range []string{"server-state-file /", "load-server-state-from-file global"} {
		s.rewrite(strings.Replace(good, line, "# ", 1))
		require.ErrorContains(t, check(shop), `add "`+line)
	}
	s.rewrite(good)
	require.ErrorContains(t, check(lb.Service{Name: "shoop", Backend: lb.BackendExisting}), `has no "backend shoop"`)
	shop.Allow = []string{"192.0.2.1"}
	require.ErrorContains(t, check(shop), "give it only endpoints")
}

func TestABackendInheritsTheUsersDefaults(t *testing.T) {
	a, second := twoApps(t)
	s := newSystem(t, false)
	s.rewrite(s.text + strings.Replace(plainConfig, "defaults", "defaults mine", 1) + "  http-response set-header X-Mine yes\n")
	shop := checkedShop(a)
	shop.Defaults = "mine"
	shop.Routes = append(shop.Routes, lb.Route{Path: "/admin", Rules: lb.Rules{Allow: []string{"192.0.2.1"}}})
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: s.config}, Services: []lb.Service{shop}})
	second.Sick.Store(true)
	b.Send(add(second))
	b.Await(lb.Serving, "shop/a")
	stop := b.Load()
	require.NoError(t, b.Reload(testbed.Context(t)))
	stop()
	assert.Zero(t, second.Served.Load())
	assert.Equal(t, "yes", call{line: "x/"}.to(b).Header.Get("X-Mine"))
	assert.Equal(t, "403", who(b, "x/admin"))
}

func TestServicesThatTheUsersFileGivesUpTogetherAreTakenOver(t *testing.T) {
	t.Parallel()
	s := newSystem(t, false)
	frontend := strings.Replace(s.text, "use_backend %[path,word(1,/)]", "use_backend api if { path /api }\n  default_backend shop", 1)
	s.rewrite(frontend + "backend shop\nbackend api\n")
	b, ours := s.attach(lb.HAProxy{})
	s.start("-f", ours)
	b.Settle()
	revision, _ := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{site(t, "shop"), site(t, "api")}})
	require.ErrorIs(t, b.Wait(testbed.Context(t), revision), lb.ErrRejected)
	testbed.Eventually(t, "both are rejected", func() bool { return len(b.Problems(lb.ProblemRejected)) == 2 })

	s.rewrite(frontend)
	s.theirs.AwaitAnswering("shop")
	testbed.Eventually(t, "no problem is left", func() bool { return len(b.Status().Problems) == 0 })

	s.rewrite(frontend + "  no-such-keyword\n")
	assert.Contains(t, b.AwaitProblem(lb.ProblemConfigUnloadable).Message, "no-such-keyword")
	s.rewrite(frontend)
	testbed.Eventually(t, "the files load again", func() bool { return len(b.Status().Problems) == 0 })
}

func TestABaseConfigThatHAProxyAcceptsWorks(t *testing.T) {
	t.Parallel()
	for name, global := range map[string]string{
		"a user from setenv": "setenv RUN_AS nobody\n user \"$RUN_AS\"",
		"a default user":     `user "${LBCTL_NOT_SET-nobody}" # 'quoted'`,
		"a user by .if":      "setenv A 1\n.if streq(\"$A\",1) # so\n user nobody\n.else\n user root\n.endif\n.if version_before(2.0)\n chroot /nowhere\n.endif",
		"zero-warning":       "zero-warning\n ssl-default-bind-options no-tlsv10",
		"small buffers":      "tune.bufsize 4096",
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "user") && os.Geteuid() != 0 {
				testbed.Missing(t, "this needs root")
			}
			a, second := twoApps(t)
			s := newSystem(t, false)
			s.rewrite("global\n " + global + "\n" + s.text)
			secure := lb.Listener{Name: "secure", Bind: testbed.Address(), Protocol: lb.HTTPS}
			shop := testbed.Shop(a, second)
			shop.Routes = []lb.Route{{}}
			b := testbed.Run(t, lb.Config{
				HAProxy: lb.HAProxy{BaseConfig: s.config}, Listeners: append(listening(lb.HTTP), secure), Services: []lb.Service{shop},
			})
			requireHandOff(b)
			ask := func(version uint16) int {
				config := &tls.Config{InsecureSkipVerify: true, MinVersion: version, MaxVersion: version} //nolint:gosec // the test's own
				client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
				status, _ := testbed.Fetch(t, client, http.MethodGet, "https://"+secure.Bind, "")
				return status
			}
			assert.Equal(t, []int{0, 200, 200}, []int{ask(tls.VersionTLS11), ask(tls.VersionTLS12), ask(tls.VersionTLS13)})
		})
	}
}

func TestAWarningThatCountsAsAnErrorIsShown(t *testing.T) {
	t.Parallel()
	s := newSystem(t, false)
	s.rewrite("global\n zero-warning\n" + strings.Replace(s.text, "timeout client", "# ", 1))
	err := lb.Check(t.Context(), lb.Config{HAProxy: lb.HAProxy{Binary: testbed.HAProxy(t), BaseConfig: s.config}})
	assert.ErrorContains(t, err, "missing timeouts")
}
