package lifecycle_test

import (
	"crypto/tls"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// These are the places where the versions of HAProxy differ.

func TestALongLoadIsNoFailure(t *testing.T) {
	t.Parallel()
	gate := testbed.NewGate(t)
	s := testbed.NewSystem(t, false)
	theirGate := testbed.NewGate(t)
	service := testbed.Shop(testbed.StartApp(t, "a"))
	config := func(haproxy lb.HAProxy) lb.Config {
		return lb.Config{Services: []lb.Service{service}, Snippets: lb.Snippets{Global: gate.Snippet}, HAProxy: haproxy}
	}
	attach := func(s *testbed.System, gate testbed.Gate) (*testbed.Balancer, *testbed.Process) {
		testbed.Write(t, s.Config, "global\n  "+gate.Snippet+"\n"+s.Text)
		b, ours := s.Attach(lb.HAProxy{}, service)
		process := s.Start("-f", ours)
		b.AwaitAnswering("a")
		require.NoError(t, b.Wait(testbed.Context(t), 0))
		b.Settle()
		return b, process
	}
	own := testbed.Run(t, config(lb.HAProxy{}))
	attached, _ := attach(s, gate)
	bystander, process := attach(testbed.NewSystem(t, false), theirGate)
	worker := bystander.Worker()

	gate.Shut()
	theirGate.Shut()
	starting := testbed.Begin(t, config(lb.HAProxy{}))
	process.Signal(syscall.SIGUSR2)
	revisions := map[*testbed.Balancer]lb.Revision{starting: 0}
	for _, b := range []*testbed.Balancer{own, attached} {
		revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{{Name: "blog"}}})
		require.NoError(t, err)
		revisions[b] = revision
	}
	theirGate.AwaitLoad()
	began := time.Now()
	testbed.Eventually(t, "the loads are longer than any other wait", func() bool {
		require.True(t, own.Ready() && attached.Ready() && bystander.Ready())
		return time.Since(began) > 12*time.Second
	})
	gate.Open()
	theirGate.Open()

	problems := func(b *testbed.Balancer) int { return len(b.Records(lb.KindProblem)) }
	for b, revision := range revisions {
		require.NoError(t, b.Wait(testbed.Context(t), revision))
		assert.Equal(t, "a", b.Who("", "/"))
	}
	testbed.Eventually(t, "their reload is noticed", func() bool { return bystander.Status().HAProxy.Worker != worker })
	assert.Equal(t, []int{0, 0, 1, 1}, []int{problems(starting), problems(own), problems(attached), problems(bystander)}, "but for the wait to attach")
}

func TestCommandsForMissingWorkersDoNotUseUpTheMaster(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	sockets := haproxy.Sockets{Master: filepath.Join(b.Config.StateDir, "master.sock")}
	for range 200 {
		_, err := sockets.Exchange(t.Context(), 4194000, "show info", "show stat")
		require.ErrorIs(t, err, haproxy.ErrGone)
		_, err = sockets.Exchange(t.Context(), haproxy.Master, "experimental-mode on", "@!4194000 set var proc.lbctl_last bool(1)")
		require.ErrorIs(t, err, haproxy.ErrGone)
	}
	b.ForceReload("a")
}

func TestServicesMayHaveTheNamesOfOurSections(t *testing.T) {
	t.Parallel()
	listeners := []lb.Listener{{Name: "defaults", Bind: testbed.Address()}}
	b := testbed.Run(t, lb.Config{Listeners: listeners, Services: []lb.Service{testbed.Site(t, "lbctl", lb.Route{}), testbed.Site(t, "defaults", lb.Route{Path: "/d"})}})
	assert.Equal(t, []string{"lbctl", "defaults"}, []string{b.Who("", "/"), b.Who("", "/d")})
}

func TestATLSEndpointWithNoServerNameIsAskedForNone(t *testing.T) {
	t.Parallel()
	var asked sync.Map
	config := testbed.NewCert(t, "any", "any.test").Server(t)
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		asked.Store(hello.ServerName, true)
		return nil, nil
	}
	answer := func(id string) lb.Endpoint {
		return testbed.ServeHTTP(t, id, config.Clone(), func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(id)) })
	}
	service := testbed.CheckedShop()
	service.Health.Interval = time.Minute // it also bounds the handshake
	service.TLS = &lb.EndpointTLS{Insecure: true}
	service.Endpoints = []lb.Endpoint{answer("loaded")}
	b := testbed.Serve(t, service)
	b.Send(lb.Event{Type: lb.Add, Service: "shop", ID: "added", Address: answer("added").Address})
	b.Await(lb.Serving, "shop/loaded", "shop/added")
	assert.Len(t, b.Spread("shop.test", 10), 2)
	asked.Range(func(name, _ any) bool { return assert.Empty(t, name) })
}

func TestChrootAutoIsRefusedWithTheCure(t *testing.T) {
	t.Parallel()
	base := filepath.Join(testbed.Dir(t), "base.cfg")
	testbed.Write(t, base, "global\n  chroot auto\n")
	for _, config := range []lb.Config{{Snippets: lb.Snippets{Global: "chroot auto"}}, {HAProxy: lb.HAProxy{BaseConfig: base}}} {
		err := lb.Check(t.Context(), testbed.Complete(t, config))
		require.ErrorIs(t, err, lb.ErrInvalid)
		require.ErrorContains(t, err, `name an empty folder in its place, such as "chroot /var/empty"`)
	}

	b := testbed.Serve(t, testbed.Shop(testbed.StartApp(t, "a")))
	b.Config.Snippets.Global = "chroot auto"
	_, err := b.ConfigureContext(t.Context(), b.Config)
	require.ErrorContains(t, err, `snippets.global: "chroot auto" leaves`)
}
