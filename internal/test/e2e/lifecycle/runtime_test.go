package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestScalingUpAndDownNeverReloads(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop()}, ReloadInterval: time.Hour})
	worker := b.Worker()
	for i := range 200 {
		b.Send(testbed.Add(testbed.StartApp(t, fmt.Sprint("e", i))))
	}
	assert.Len(t, b.Spread("", 400), 200)
	for i := range 200 {
		b.Send(testbed.Event(lb.Remove, fmt.Sprint("e", i)))
	}
	assert.Equal(t, []string{"503"}, b.Answering())
	testbed.Eventually(t, "every server is deleted", func() bool { return len(b.Servers("shop")) == 0 })
	assert.Equal(t, worker, b.Worker())
	assert.Empty(t, b.Status().HAProxy.PendingReload)
	assert.Empty(t, b.Records(lb.KindRepaired))
}

func TestReplayingOneStateInAnyOrderDoesNothing(t *testing.T) {
	t.Parallel()
	var services []lb.Service
	for i := range 5 {
		s := testbed.Site(t, fmt.Sprint("s", i), lb.Route{Host: fmt.Sprintf("s%d.test", i)}, lb.Route{Path: fmt.Sprint("/s", i)})
		for j := range 5 {
			s.Endpoints = append(s.Endpoints, lb.Endpoint{ID: fmt.Sprint("e", j), Address: testbed.Address()})
		}
		services = append(services, s)
	}
	b := testbed.Serve(t)
	tap := tapSocket(b)
	b.Put("team", services...)
	b.Put("others", testbed.Unusual("other"))
	worker := b.Worker()
	revision := b.Status().Revision
	file := b.File("haproxy.cfg")
	tap.attach()

	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		shuffle(random, services)
		for _, s := range services {
			shuffle(random, s.Endpoints)
			shuffle(random, s.Routes)
		}
		b.Put("team", services...)
	}
	testbed.Eventually(t, "the audit has run", func() bool { return strings.Contains(tap.sent.String(), "show servers state s4") })
	assert.NotRegexp(t, `(?m)^(add|set|del|enable) `, strings.ReplaceAll(tap.sent.String(), "set timeout cli", "pin"))
	assert.Equal(t, worker, b.Worker())
	assert.Equal(t, revision, b.Status().Revision)
	assert.Equal(t, file, b.File("haproxy.cfg"))
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func TestEndpointChangesDoNotWaitBehindAReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a)}, ReloadInterval: time.Hour})
	b.ForceReload("a") // the next is an hour away
	worker := b.Worker()
	blog := testbed.Site(t, "blog", lb.Route{Host: "blog.test"})
	blog.Balance = lb.LeastConn
	_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{blog}})
	require.NoError(t, err)
	b.Config.Services[0].Balance = lb.LeastConn
	_, err = b.ConfigureContext(t.Context(), b.Config)
	require.NoError(t, err)

	b.Send(testbed.Add(other))
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	moved := testbed.StartApp(t, "moved")
	b.Send(lb.Event{Type: lb.Add, Service: "shop", ID: "b", Address: moved.Address, Weight: 200})
	assert.InDelta(t, 40, b.Spread("blog.test", 60)["moved"], 2, "and a route does not lead to a backend that is not there yet")
	assert.Equal(t, worker, b.Worker())
	assert.Equal(t, "backend blog is new, and HAProxy has loaded no other with its settings; backend shop changed: balance",
		b.Status().HAProxy.PendingReload)
}

func TestAnEndpointRemovedWithATunnelOpenCanBeReadded(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.CheckedShop()}, Readd: lb.ReaddRuntime})
	worker := b.Worker()
	b.Send(testbed.Add(a))
	b.Await(lb.Serving, "shop/a")
	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")

	b.Send(testbed.Event(lb.Remove, "a"))
	b.AwaitAudit()
	require.Equal(t, []string{"a"}, b.Servers("shop"), "HAProxy refuses the delete")
	assert.Equal(t, []string{"503"}, b.Answering())

	b.Send(testbed.Add(a))
	b.AwaitAnswering("a")
	assert.True(t, tunnel.Alive())
	tunnel.Close()
	b.AwaitAudit()
	b.AwaitAudit()
	assert.Equal(t, []string{"a"}, b.Answering(), "the delete was cancelled")

	tunnel = testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Send(testbed.Event(lb.Remove, "a"))
	tunnel.Close()
	testbed.Eventually(t, "the delete is tried again", func() bool { return len(b.Servers("shop")) == 0 })
	assert.Equal(t, worker, b.Worker())
}

func TestWhatTheSocketCannotDoFallsBackToAReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.Snippet = "balance static-rr" // takes no servers at run time
	b := testbed.Serve(t, service)
	b.Send(testbed.Add(other))
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	require.Len(t, b.Records(lb.KindReloaded), 1)
	assert.Regexp(t, `^the socket could not make a change: HAProxy answered ".*dynamic.*" to "add server shop/b `, b.Records(lb.KindReloaded)[0].Message)
}

func TestAColdHAProxyRoutesAsTheLiveOneDoes(t *testing.T) {
	t.Parallel()
	var apps []*testbed.App
	for i := range 6 {
		apps = append(apps, testbed.StartApp(t, fmt.Sprint("app", i)))
	}
	services := []lb.Service{testbed.Shop(), testbed.Shop(), testbed.Shop()}
	for i := range services {
		services[i].Name = fmt.Sprint("s", i)
		services[i].Routes = nil
	}
	b := testbed.Run(t, lb.Config{Readd: lb.ReaddRuntime})
	b.Put("team", services...)
	worker := b.Worker()

	hosts := []string{"", "a.test", "*.test"}
	paths := []string{"/", "/x", "/x/y"}
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		s := &services[random.IntN(len(services))]
		id := fmt.Sprint("e", random.IntN(4))
		s.Endpoints = slices.DeleteFunc(s.Endpoints, func(e lb.Endpoint) bool { return e.ID == id })
		if random.IntN(4) > 0 {
			phase := []lb.Phase{lb.PhaseRunning, lb.PhaseRunning, lb.PhaseDraining, lb.PhaseStopped}[random.IntN(4)]
			s.Endpoints = append(s.Endpoints, lb.Endpoint{ID: id, Address: apps[random.IntN(6)].Address, Weight: 1 + random.IntN(3), Phase: phase})
		}
		route := lb.Route{Host: hosts[random.IntN(3)], Path: paths[random.IntN(3)], Match: []lb.Match{lb.Prefix, lb.Exact}[random.IntN(2)]}
		s.Routes = append(s.Routes[min(len(s.Routes), random.IntN(2)+len(s.Routes)/4):], route)
		b.Put("team", services...)
	}
	require.Equal(t, worker, b.Worker())
	survey := func() map[string]map[string]bool {
		answers := map[string]map[string]bool{}
		for _, host := range []string{"a.test", "b.test", "other"} {
			for _, path := range []string{"/", "/x", "/x/", "/x/y", "/x/y/z", "/z"} {
				answers[host+path] = map[string]bool{}
				for range 30 {
					answers[host+path][b.Who(host, path)] = true
				}
			}
		}
		return answers
	}
	live := survey()

	// The files as lbctl left them behind the changes, with no last write on its way out.
	b.Send(lb.Event{Type: lb.Add, Service: "s0", ID: "marker", Address: testbed.Address()}, lb.Event{Type: lb.Stop, Service: "s0", ID: "marker"})
	testbed.Eventually(t, "the files have caught up", func() bool { return strings.Contains(b.File("haproxy.cfg"), "marker") })
	files := map[string]string{"haproxy.cfg": "", "maps/web.map": "", "servers.state": ""}
	for name := range files {
		files[name] = b.File(name)
	}
	b.Stop()
	for name, text := range files {
		testbed.Write(t, filepath.Join(b.Config.StateDir, name), text)
	}
	testbed.Launch(t, exec.CommandContext(t.Context(), b.Config.HAProxy.Binary, "-db", "-f", filepath.Join(b.Config.StateDir, "haproxy.cfg")))
	testbed.Eventually(t, "the cold HAProxy is up", func() bool { return b.Worker() != 0 })
	assert.Equal(t, live, survey())
	assert.Contains(t, fmt.Sprint(live), "app", "something was routed")
}

func TestAReloadStormStaysBoundedAndTheLastChangeLands(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	const changes, interval, maxOld = 200, 500 * time.Millisecond, 4
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a)}, ReloadInterval: interval, HAProxy: lb.HAProxy{MaxOldWorkers: maxOld}})
	blog := testbed.Site(t, "blog", lb.Route{Host: "blog.test"})
	mostOld := 0
	var revision lb.Revision
	var tunnel *testbed.Tunnel
	pace := time.NewTicker(10 * time.Second / changes)
	defer pace.Stop()
	for i := range changes {
		<-pace.C
		if i%4 == 0 {
			tunnel = testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
		}
		blog.Snippet = fmt.Sprint("http-request return status ", 200+i+1)
		var err error
		revision, err = b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{blog}})
		require.NoError(t, err)
		list, _ := testbed.Ask(filepath.Join(b.Config.StateDir, "master.sock"), "show proc")
		mostOld = max(mostOld, strings.Count(list, " worker ")-1)
	}
	b.Live(revision, nil)

	assert.Equal(t, "400", b.Who("blog.test", "/"))
	assert.Equal(t, maxOld, mostOld)
	assert.True(t, tunnel.Alive(), "only the oldest workers were ended")
	reloads := b.Records(lb.KindReloaded)
	for i := 1; i < len(reloads); i++ {
		assert.GreaterOrEqual(t, reloads[i].Time.Sub(reloads[i-1].Time), interval)
	}
	t.Logf("%d changes, %d reloads, at most %d old workers", changes, len(reloads), mostOld)
}

// A tap stands between the Controller and the current worker's socket.
type tap struct {
	b    *testbed.Balancer
	sent testbed.Buffer
	// spoil, if it has a value, takes the next request that changes something.
	// It returns what to pass on, and whether to pass the reply back.
	spoil chan func(request string) (string, bool)
}

func tapSocket(b *testbed.Balancer) *tap {
	return &tap{b: b, spoil: make(chan func(string) (string, bool), 1)}
}

// attach lasts until the next reload.
func (t *tap) attach() {
	socket := filepath.Join(t.b.Config.StateDir, "haproxy.sock")
	listener, err := new(net.ListenConfig).Listen(t.b.T.Context(), "unix", socket+".tap")
	require.NoError(t.b.T, err)
	require.NoError(t.b.T, os.Link(socket, socket+".real"))
	require.NoError(t.b.T, os.Rename(socket+".tap", socket))
	t.b.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			buffer := make([]byte, 1<<16)
			n, _ := conn.Read(buffer)
			request := string(buffer[:n])
			answer := true
			_, _ = t.sent.Write(buffer[:n])
			if len(t.spoil) > 0 && (strings.Contains(request, "\nset ") || strings.Contains(request, "\nadd ")) {
				request, answer = (<-t.spoil)(request)
			}
			reply, _ := testbed.Ask(socket+".real", strings.TrimSuffix(request, "\n"))
			if answer {
				_, _ = conn.Write([]byte("\n" + reply + " "))
			}
			_ = conn.Close()
		}
	}()
}
