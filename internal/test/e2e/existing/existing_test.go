package existing_test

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
func newShopSystem(t *testing.T, app *testbed.App) *testbed.System {
	s := testbed.NewSystem(t, false)
	s.Theirs.Address = testbed.Address()
	s.Rewrite(fmt.Sprintf(`global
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
`, s.Dir, testbed.PlainConfig, s.Theirs.Address, app.Address, haproxy.SlotLine(1, 2)))
	return s
}

func TestTheServersOfAnExistingBackendAreEndpoints(t *testing.T) {
	t.Parallel()
	a, second := testbed.TwoApps(t)
	third, fourth := testbed.StartApp(t, "c"), testbed.StartApp(t, "d")
	s := newShopSystem(t, a)
	b, ours := s.Attach(lb.HAProxy{BaseConfig: s.Config}, lb.Service{Name: "shop", Backend: lb.BackendExisting})
	process := s.Start("-f", ours)
	b.Await(lb.Serving, "shop/a")
	assert.Equal(t, lb.Stopped, b.Endpoint("shop/spare").State)
	stop := s.Theirs.Load()

	third.Sick.Store(true)
	b.Send(testbed.Add(second), testbed.Add(third))
	_, err := b.ApplyContext(t.Context(), testbed.Add(fourth))
	require.ErrorIs(t, err, lb.ErrRejected, "it is stored, and has no slot")
	b.Await(lb.Serving, "shop/b")
	assert.Equal(t, 1, b.Endpoint("shop/b").Weight, "it has the slot's, which is HAProxy's default")
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, `can take d at `+fourth.Address+`: add "server-template lbctl 5-14 `)
	testbed.AwaitChecks(t, third)
	assert.Equal(t, []string{"a", "b"}, s.Theirs.Answering())
	b.Send(testbed.Event(lb.Remove, "c"))
	b.Await(lb.Serving, "shop/d")

	result, err := b.Drain(testbed.Context(t), lb.Selector{Service: "shop", ID: "a"}, lb.DrainOptions{Hold: true})
	require.NoError(t, err)
	require.Equal(t, drain.Finished, result.Outcome)
	served := a.Served.Load()
	b.ForceReload("b")
	b.Await(lb.Serving, "shop/b")
	s.Reload(b, process)
	b.Stop()
	worker := b.Ask("show info")
	process.Signal(syscall.SIGUSR2)
	testbed.Eventually(t, "it has reloaded with no lbctl", func() bool {
		now, err := testbed.Ask(filepath.Join(b.Config.StateDir, "haproxy.sock"), "show info")
		return err == nil && pidLine.FindString(now) != pidLine.FindString(worker)
	})
	assert.Equal(t, []string{"b", "d"}, s.Theirs.Answering())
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

	b.Send(testbed.Event(lb.Release, "a"))
	s.Theirs.AwaitAnswering("a", "b", "d")
	b.Settle()
	third.Sick.Store(false)
	b.Await(lb.Serving, "shop/a")
	a.Sick.Store(true) // so that it has a row in the state file
	b.Await(lb.Down, "shop/a")
	s.Rewrite(strings.Replace(s.Text, a.Address, third.Address, 1))
	require.NoError(t, b.Reload(testbed.Context(t)))
	s.Theirs.AwaitAnswering("b", "c", "d")
	stop()

	b.Ask("set server shop/a weight 0")
	b.Await(lb.Down, "shop/a")
	b.Ask("set server shop/a weight 5")
	b.Await(lb.Serving, "shop/a")
	b.Settle()
	b.Send(testbed.Event(lb.Hold, "a"))
	b.Config.Services = nil
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	s.Theirs.AwaitAnswering("c")
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)
}

func TestAHoldThatNobodyAskedForGoesWithItsServer(t *testing.T) {
	t.Parallel()
	s := newShopSystem(t, testbed.StartApp(t, "a"))
	b, ours := s.Attach(lb.HAProxy{BaseConfig: s.Config}, lb.Service{Name: "shop", Backend: lb.BackendExisting})
	process := s.Start("-f", ours)
	b.Await(lb.Serving, "shop/a")
	b.Send(testbed.Event(lb.Hold, "a"))
	b.Stop()

	// The slots are still loaded and out, and the file no longer says that they are slots.
	s.Rewrite(strings.Replace(s.Text, haproxy.SlotLine(1, 2), "", 1))
	b = testbed.Run(t, b.Config)
	testbed.Eventually(t, "they have been seen", func() bool { return len(b.Records(lb.KindHeld)) == 3 })
	s.Reload(b, process)
	testbed.Eventually(t, "only the operator's hold is left", func() bool { return len(b.Status().Holds) == 1 })
	assert.Equal(t, "a", b.Status().Holds[0].ID)
	process.Signal(syscall.SIGTERM)
	process.ExitCode(t)
}

var pidLine = regexp.MustCompile(`(?m)^Pid: \d+`)

func TestCheckNamesWhatAnExistingBackendLacks(t *testing.T) {
	t.Parallel()
	s := newShopSystem(t, testbed.StartApp(t, "a"))
	good := s.Text
	check := func(service lb.Service) error {
		return lb.Check(t.Context(), lb.Config{HAProxy: lb.HAProxy{Binary: testbed.HAProxy(t), BaseConfig: s.Config}, Services: []lb.Service{service}})
	}
	shop := lb.Service{Name: "shop", Backend: lb.BackendExisting}
	require.NoError(t, check(shop), "no listener is needed")
	for _, line := range []string{"server-state-file /", "load-server-state-from-file global"} {
		s.Rewrite(strings.Replace(good, line, "# ", 1))
		require.ErrorContains(t, check(shop), `add "`+line)
	}
	s.Rewrite(good)
	require.ErrorContains(t, check(lb.Service{Name: "shoop", Backend: lb.BackendExisting}), `has no "backend shoop"`)
	shop.Allow = []string{"192.0.2.1"}
	require.ErrorContains(t, check(shop), "give it only endpoints")
}

func TestABackendInheritsTheUsersDefaults(t *testing.T) {
	t.Parallel()
	a, second := testbed.TwoApps(t)
	s := testbed.NewSystem(t, false)
	s.Rewrite(s.Text + strings.Replace(testbed.PlainConfig, "defaults", "defaults mine", 1) + "  http-response set-header X-Mine yes\n")
	shop := testbed.CheckedShop(a)
	shop.Defaults = "mine"
	shop.Routes = append(shop.Routes, lb.Route{Path: "/admin", Rules: lb.Rules{Allow: []string{"192.0.2.1"}}})
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{BaseConfig: s.Config}, Services: []lb.Service{shop}})
	second.Sick.Store(true)
	b.Send(testbed.Add(second))
	b.Await(lb.Serving, "shop/a")
	stop := b.Load()
	require.NoError(t, b.Reload(testbed.Context(t)))
	stop()
	assert.Zero(t, second.Served.Load())
	assert.Equal(t, "yes", testbed.Call{Line: "x/"}.To(b).Header.Get("X-Mine"))
	assert.Equal(t, "403", b.Reply("x/admin"))
}

func TestServicesThatTheUsersFileGivesUpTogetherAreTakenOver(t *testing.T) {
	t.Parallel()
	s := testbed.NewSystem(t, false)
	frontend := strings.Replace(s.Text, "use_backend %[path,word(1,/)]", "use_backend api if { path /api }\n  default_backend shop", 1)
	s.Rewrite(frontend + "backend shop\nbackend api\n")
	b, ours := s.Attach(lb.HAProxy{})
	s.Start("-f", ours)
	b.Settle()
	revision, _ := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Site(t, "shop"), testbed.Site(t, "api")}})
	require.ErrorIs(t, b.Wait(testbed.Context(t), revision), lb.ErrRejected)
	testbed.Eventually(t, "both are rejected", func() bool { return len(b.Problems(lb.ProblemRejected)) == 2 })

	s.Rewrite(frontend)
	s.Theirs.AwaitAnswering("shop")
	testbed.Eventually(t, "no problem is left", func() bool { return len(b.Status().Problems) == 0 })

	s.Rewrite(frontend + "  no-such-keyword\n")
	assert.Contains(t, b.AwaitProblem(lb.ProblemConfigUnloadable).Message, "no-such-keyword")
	s.Rewrite(frontend)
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
			t.Parallel()
			a, second := testbed.TwoApps(t)
			s := testbed.NewSystem(t, false)
			s.Rewrite("global\n " + global + "\n" + s.Text)
			secure := lb.Listener{Name: "secure", Bind: testbed.Address(), Protocol: lb.HTTPS}
			shop := testbed.Shop(a, second)
			shop.Routes = []lb.Route{{}}
			b := testbed.Run(t, lb.Config{
				HAProxy: lb.HAProxy{BaseConfig: s.Config}, Listeners: append(testbed.Listening(lb.HTTP), secure), Services: []lb.Service{shop},
			})
			b.RequireHandOff()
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
	s := testbed.NewSystem(t, false)
	s.Rewrite("global\n zero-warning\n" + strings.Replace(s.Text, "timeout client", "# ", 1))
	err := lb.Check(t.Context(), lb.Config{HAProxy: lb.HAProxy{Binary: testbed.HAProxy(t), BaseConfig: s.Config}})
	assert.ErrorContains(t, err, "missing timeouts")
}
