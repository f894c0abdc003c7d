package fake_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// newFake returns a fake HAProxy of the version under test, whose checks all fail.
func newFake(t *testing.T, dir string) *fake.HAProxy {
	h := fake.New(dir, func(netip.AddrPort) bool { return false })
	h.Version = testbed.Branch(t)
	return h
}

func TestTheFakeAnswersAsTheRealOneDoes(t *testing.T) {
	global := render.Global{Dir: testbed.Dir(t)}
	dead := netip.MustParseAddrPort(testbed.Address())
	servers := []render.Server{{Name: "a", Address: dead, Weight: 100, Down: true}, {Name: "b", Address: dead, Weight: 5, Admin: render.Maint}}
	files, err := render.Render(render.Config{
		Global:    global,
		Frontends: []render.Frontend{{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort(testbed.Address()), Routes: map[string]string{"/": "plain"}}},
		Backends: []render.Backend{
			{Name: "plain", Pool: render.Pool{Mode: render.HTTP}, Servers: servers},
			{Name: "checked", Pool: render.Pool{Mode: render.HTTP, Check: &render.Check{Interval: time.Hour}}, Servers: servers},
		},
	})
	require.NoError(t, err)
	both := []haproxy.Client{
		{Host: newFake(t, global.Dir)},
		{Host: haproxy.NewProcess(haproxy.Files{Dir: global.Dir, Binary: testbed.HAProxy(t)})},
	}
	for _, c := range both {
		require.NoError(t, c.Install(files))
		_, err := c.Launch(t.Context())
		require.NoError(t, err)
	}

	random := rand.New(rand.NewPCG(7, 8))
	routes := worker.MapPath(global.Dir, "web")
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	backends := []string{"plain", "checked", "absent"}
	query := haproxy.Query{Backends: backends, Stats: backends, Maps: []string{routes}, Entries: []haproxy.Entry{{Map: routes, Key: "/a;/"}}}
	refusals := 0
	ctx := t.Context()
	for step := range 1500 {
		if step%250 == 249 {
			for _, c := range both {
				_, err := c.Reload(t.Context())
				require.NoError(t, err)
			}
		}
		backend := pick("plain", "plain", "plain", "checked", "checked", "checked", "absent")
		server := backend + "/" + pick("a", "b", "c")
		key := pick("/", `/a\;/`)
		line := pick(
			fmt.Sprintf("add server %s %s weight 7%s", server, dead, map[string]string{"checked": " check inter 3600s"}[backend]),
			"del server "+server, pick("enable", "disable")+" health "+server,
			"set server "+server+" state maint", "set server "+server+" state "+pick("ready", "drain"),
			"set server "+server+" weight "+pick("0", "9"), "set server "+server+" health "+pick("up", "down"),
			"set maxconn server "+server+" "+pick("1", "4"),
			fmt.Sprintf("set server %s addr %s port %s", server, dead.Addr(), pick("1", "2")),
			pick("add", "set")+" map "+routes+" "+key+" plain", "del map "+routes+" "+key,
		)
		commands := []render.Command{{Line: line}}
		model, err := both[0].Send(t.Context(), commands, query)
		require.NoError(t, err)
		sent, err := both[1].Send(t.Context(), commands, haproxy.Query{})
		require.NoError(t, err)
		require.Len(t, model.Refused, len(sent.Refused), "step %d: %s: %v", step, line, sent.Refused)
		refusals += len(sent.Refused)

		// HAProxy 3 changes an address just after it replies.
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			live, err := both[1].Send(ctx, nil, query)
			require.NoError(t, err)
			for _, side := range []haproxy.Live{model, live} { // when checks run is a matter of timing
				for i, s := range side.Servers["checked"] {
					side.Servers["checked"][i].Down = s.Down && (s.Admin == render.Maint || strings.HasSuffix(line, "checked/"+s.Name+" health down"))
				}
			}
			assert.Equal(t, limits(live), limits(model))
			live.Refused = model.Refused
			live.Stats = model.Stats
			assert.Equal(t, live, model)
		}, testbed.Patience, time.Millisecond, "step %d: %s", step, line)
	}
	assert.InDelta(t, 750, refusals, 500, "both outcomes are common")
}

func limits(live haproxy.Live) map[string]int {
	limits := map[string]int{}
	for backend, stats := range live.Stats {
		for name, s := range stats.Servers {
			limits[backend+"/"+name] = s.Limit
		}
	}
	return limits
}

func shop(t *testing.T, global render.Global, pool render.Pool, servers ...render.Server) render.Files {
	files, err := render.Render(render.Config{
		Global:    global,
		Frontends: []render.Frontend{{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort(testbed.Address())}},
		Backends:  []render.Backend{{Name: "shop", Pool: pool, Servers: servers}},
	})
	require.NoError(t, err)
	return files
}

func TestTheFakesMasterActsAsTheRealOneWhileAConfigLoads(t *testing.T) {
	gate := testbed.NewGate(t)
	global := render.Global{Dir: testbed.Dir(t), Snippet: gate.Snippet}
	files := shop(t, global, render.Pool{Mode: render.HTTP})
	type seen struct {
		masterAnswers, newWorkerIsGone, oldWorkerAnswers bool
		workers                                          int
	}
	// watch reloads, and looks at HAProxy once the load is under way.
	watch := func(t *testing.T, c haproxy.Client, awaitLoad, release func()) (s seen) {
		reloaded := make(chan error)
		go func() { _, err := c.Reload(t.Context()); reloaded <- err }()
		awaitLoad()
		p, err := c.Processes(t.Context())
		for began := time.Now(); err != nil && time.Since(began) < 2*time.Second; p, err = c.Processes(t.Context()) {
			time.Sleep(10 * time.Millisecond) // the master may be a moment behind its worker
		}
		if err == nil {
			_, err = c.Stamp(t.Context(), p.Workers[0])
			s = seen{masterAnswers: true, newWorkerIsGone: errors.Is(err, haproxy.ErrGone), workers: len(p.Workers)}
		}
		_, err = c.Read(t.Context(), haproxy.Current, haproxy.Query{Info: true})
		s.oldWorkerAnswers = err == nil
		release()
		require.NoError(t, <-reloaded)
		return s
	}
	launch := func(t *testing.T, host haproxy.Host) haproxy.Client {
		require.NoError(t, host.Install(files))
		_, err := haproxy.Client{Host: host}.Launch(t.Context())
		require.NoError(t, err)
		return haproxy.Client{Host: host}
	}

	c := launch(t, haproxy.NewProcess(haproxy.Files{Dir: global.Dir, Binary: testbed.HAProxy(t)}))
	gate.Shut()
	want := watch(t, c, gate.AwaitLoad, gate.Open)
	model := newFake(t, global.Dir)
	model.LoadTime = time.Minute
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, want, watch(t, launch(t, model), synctest.Wait, func() {}))
	})
}

// Each check waits until the test gives its result. The fake is given the same results, and must count as HAProxy did.
func TestTheFakeCountsChecksAsTheRealOneDoes(t *testing.T) {
	const script = "--+---++-+++-" // each check's result
	app := testbed.StartScripted(t, "a")
	global := render.Global{Dir: testbed.Dir(t)}
	check := &render.Check{Path: "/healthz", Interval: 100 * time.Millisecond, Timeout: testbed.Patience, Rise: 3, Fall: 3}
	files := shop(t, global, render.Pool{Mode: render.HTTP, Check: check}, render.Server{Name: "a", Address: netip.MustParseAddrPort(app.Address), Weight: 1})
	look := func(t *testing.T, c haproxy.Client) string {
		live, err := c.Send(t.Context(), nil, haproxy.Query{Backends: []string{"shop"}, Progress: true})
		require.NoError(t, err)
		p := live.Progress[haproxy.ServerName{Backend: "shop", Server: "a"}]
		return fmt.Sprint("down ", live.Servers["shop"][0].Down, ", score ", p.Score, ", judged ", p.Judged, ", failed ", p.Failed, ", checking ", p.Checking)
	}

	c := haproxy.Client{Host: haproxy.NewProcess(haproxy.Files{Dir: global.Dir, Binary: testbed.HAProxy(t)})}
	require.NoError(t, c.Install(files))
	_, err := c.Launch(t.Context())
	require.NoError(t, err)
	var want []string
	for _, result := range script {
		answer := app.NextCheck()
		want = append(want, look(t, c))
		answer(result == '+')
	}

	synctest.Test(t, func(t *testing.T) {
		checks := 0
		model := fake.New(global.Dir, func(netip.AddrPort) bool { checks++; return script[checks-1] == '+' })
		model.CheckTime = func(netip.AddrPort) time.Duration { return 100 * time.Millisecond }
		require.NoError(t, errors.Join(model.Install(files), model.Start()))
		time.Sleep(model.FirstCheck + 50*time.Millisecond)
		for i := range script {
			assert.Equal(t, want[i], look(t, haproxy.Client{Host: model}), "during check %d", i)
			time.Sleep(200 * time.Millisecond)
		}
	})
}

func TestTheFakePlacesServicesAsTheRealOneDoes(t *testing.T) {
	global := render.Global{Dir: testbed.Dir(t)}
	blog := render.Backend{Name: "blog", Pool: render.Pool{Mode: render.HTTP, Check: &render.Check{Path: "/up", Interval: time.Hour}}}
	config := render.Config{
		Global:    global,
		Frontends: []render.Frontend{{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort(testbed.Address())}},
	}
	config.Runtime = worker.Runtime[render.Pool]{Profiles: true, Spares: true, Lua: true, Kinds: []render.Pool{blog.Pool}}
	files, err := render.Render(config)
	require.NoError(t, err)

	// story places a service and removes it, twice. It returns what HAProxy shows after each step.
	story := func(host haproxy.Host) (shown []string) {
		c := haproxy.Client{Host: host}
		require.NoError(t, c.Install(files))
		_, err := c.Launch(t.Context())
		require.NoError(t, err)
		send := func(commands []render.Command) worker.Inventory {
			sent, err := c.Send(t.Context(), commands, haproxy.Query{})
			require.NoError(t, err)
			live, err := c.Send(t.Context(), nil, haproxy.Query{Backends: []string{"blog"}})
			require.NoError(t, err)
			inv, err := c.Inventory(t.Context())
			require.NoError(t, err)
			shown = append(shown, fmt.Sprint(len(sent.Refused), live.Servers, inv))
			return inv
		}
		empty := send(nil)
		placement := haproxy.Placement{Service: "blog", Backend: "blog", Pool: blog.Pool, Identity: render.Identify(global, blog, nil)}
		if !empty.Adds {
			placement.Backend = worker.SpareName(placement.Profile, 1)
		}
		for range 2 {
			placed := send(c.Place(placement))
			assert.Equal(t, placement.Fingerprint, placed.Fingerprints["blog"])
			assert.Equal(t, empty, send(c.Vacate("blog", placed)))
		}
		return shown
	}
	assert.Equal(t, story(haproxy.NewProcess(haproxy.Files{Dir: global.Dir, Binary: testbed.HAProxy(t)})), story(newFake(t, global.Dir)))
}
