package simulation_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// TestSimulation plays seeded histories of containers, reports and faults
// against a Controller on the in-memory HAProxy, on a simulated clock. A seed
// fixes what happens; the order of goroutines within a step is the scheduler's.
// LBCTL_SEED plays one history alone or, with LBCTL_SOAK, all from that one on.
func TestSimulation(t *testing.T) {
	first, err := strconv.Atoi(os.Getenv("LBCTL_SEED"))
	end := 1000
	switch {
	case os.Getenv("LBCTL_SOAK") != "":
		end = 100_000
	case err == nil:
		end = first + 1
	case testing.Short():
		end = 50
	}
	const lanes = 2
	for lane := range lanes {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			for seed := first + lane; seed < end && !t.Failed(); seed += lanes {
				synctest.Test(t, func(t *testing.T) { play(t, seed) })
			}
		})
	}
}

// TestTheSimulationCatchesEachPlantedFailure builds this package with one rule broken at a time.
func TestTheSimulationCatchesEachPlantedFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the package once for each")
	}
	const loop, store = "../../reconcile/", "../../store/"
	for name, plant := range map[string]struct{ file, sound, broken, caught string }{
		"a drain outlives its run":         {store + "lifecycle.go", "\tif tx.holdOn(e) == nil {\n", "\tif e.Due = tx.now.Add(time.Hour); false {\n", "who serves"},
		"a re-add forces no reload":        {store + "lifecycle.go", "tx.Setup().Readd == spec.ReaddRuntime", "true", "a re-add forced no reload"},
		"live state is not read back":      {loop + "loop.go", "\t\tl.auditor.auditSome(ctx)\n", "", "(who serves|must send nothing)"},
		"the address is the identity":      {store + "compile.go", "if !e.enabled() ||", "if slices.ContainsFunc(rows, func(o *Endpoint) bool { return o.Target == e.Target && !o.enabled() }) ||", "who serves"},
		"a second apply reloads":           {store + "definitions.go", "\t\treturn\n\tdefault:", "\t\ts.Snippet += \"\\n# \" + tx.now.String()\n\tdefault:", "the same state again"},
		"a twin route drops an allow-list": {"../../../lb/spec/merge.go", "commonClients(r.Allow, other.Allow)", "commonClients(r.Allow, nil)", "who reaches"},
		"a repeat is taken for live":       {store + "store.go", "return s.repeated(tx, latest),", "return s.revision,", "acknowledged"},
		"a port is known by its number":    {loop + "process.go", "\t\tif err := p.haproxy.TestBind(", "\t\tif strings.Contains(fmt.Sprint(p.binds), fmt.Sprint(\":\", f.Bind.Port())) {\ncontinue\n}\nif err := p.haproxy.TestBind(", "a port that was taken"},
		"a check is lost in a reload":      {loop + "handover_reload.go", "h.streaks.Inherit(live, b, successors[name])", "_ = successors", "verdict"},
		"each worker has its own maxconn":  {loop + "overlay.go", "o.load.ForCurrent(b)", "slices.Clone(b.Servers)", "maxconn"},
		"owners share their rows":          {store + "snapshot.go", "old.Owner == owner && !unreported", "!unreported", "rows"},
	} {
		t.Run(name, func(t *testing.T) {
			source, err := os.ReadFile(plant.file)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), plant.sound), "the rule has moved")
			broken := filepath.Join(t.TempDir(), "broken.go")
			overlay := filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(source), plant.sound, plant.broken, 1)), 0o600))
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {plant.file: broken}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))

			simulation := "^TestSimulation$"
			if plant.file == loop+"handover_reload.go" || plant.file == loop+"overlay.go" {
				simulation = "^TestSimulationOfReloadStorms$"
			}
			test := exec.CommandContext(t.Context(), "go", "test", "-trimpath", "-vet=off", "-timeout=2m", "-overlay", overlay, "-run", simulation, ".")
			test.Env = append(os.Environ(), "CGO_ENABLED=0") // as the Makefile builds, to share its cache
			out, err := test.CombinedOutput()
			require.Error(t, err)
			assert.Regexp(t, `Messages: +\t.*`+plant.caught, string(out))
		})
	}
}

// A container is the truth about one endpoint.
type container struct {
	owner, service, id string
	address            netip.AddrPort
	// run is the one that was last reported.
	run                   int
	exists, running, held bool
}

func (c *container) event(kind lb.EventType) lb.Event {
	ev := lb.Event{Type: kind, Service: c.service, ID: c.id, Owner: c.owner, Run: strconv.Itoa(c.run)}
	switch kind {
	case lb.Add:
		ev.Address = c.address.String()
	case lb.Hold, lb.Release:
		ev.Run = ""
	}
	return ev
}

// A world is containers, those who report on them, and a machine that fails.
type world struct {
	*machine
	t          *testing.T
	random     *rand.Rand
	containers []*container
	// delayed holds reports that will arrive late.
	delayed []lb.Event
	// owedAt is how many workers had been loaded at the last acknowledged re-add.
	owedAt int
	// extra is a service that comes, changes and goes, which takes reloads.
	extra *lb.Service
	// site is a service with routes, rules and a certificate that change. Its version is the one last acknowledged.
	site siteVersion
	// wanted holds the addresses that the listener has been given.
	wanted set.Set[netip.AddrPort]
	// disturbed is whether HAProxy has been stopped or reloaded behind the Controller's back, and drifted whether changed.
	disturbed, drifted bool
	open               []func()
	story              []string
}

var simulated = []string{"checked", "plain"}

func play(t *testing.T, seed int) {
	w := &world{t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), owedAt: -1} //nolint:gosec // not negative
	for _, service := range simulated {
		for _, owner := range []string{store.APIOwner, "team", "platform"} {
			for _, id := range []string{"a", "b"} { // each owner uses the same ids
				w.containers = append(w.containers, &container{owner: owner, service: service, id: id})
			}
		}
	}
	w.machine = newMachine(t, lb.Config{
		StateDir: "/sim", Listeners: []lb.Listener{{Name: "web", Bind: "127.0.0.1:80"}, {Name: "secure", Bind: "127.0.0.1:443", Protocol: lb.HTTPS}},
		Readd: []lb.ReaddMode{lb.ReaddReload, lb.ReaddReload, lb.ReaddRuntime}[seed%3], HAProxy: lb.HAProxy{KeepRunning: true, MaxOldWorkers: 2},
		SourceOptions: map[string]lb.SourceOptions{"platform": {EmptyGrace: 3 * time.Second}},
		Services: []lb.Service{
			{Name: "checked", Routes: []lb.Route{{Host: "checked"}}, DrainTimeout: time.Second, RejoinAfter: 2 * time.Second, MaxConn: seed % 2 * 2},
			{Name: "plain", Routes: []lb.Route{{Host: "plain"}}, DrainTimeout: time.Second, RejoinAfter: 2 * time.Second, Health: lb.Health{Type: lb.HealthNone}},
		},
	}, seed, func(h *fake.HAProxy) {
		if seed%5 == 4 { // slow enough for changes to be made meanwhile
			h.LoadTime = 900 * time.Millisecond
			h.ConfigCheckTime = 400 * time.Millisecond
		}
	})
	defer func() {
		w.shutDown()
		if t.Failed() {
			t.Logf("LBCTL_SEED=%d\n%s", seed, strings.Join(w.story, "\n"))
			history := w.c.History()
			for _, r := range history[max(len(history)-60, 0):] {
				t.Log(r.Time.Format("04:05.000"), r.Owner, r)
			}
		}
	}()
	for range 6 + w.random.IntN(20) {
		if w.random.IntN(3) == 0 {
			w.fault()
		} else {
			w.act(w.containers[w.random.IntN(len(w.containers))])
		}
		time.Sleep([]time.Duration{0, 0, time.Millisecond, 30 * time.Millisecond, 700 * time.Millisecond}[w.random.IntN(5)])
	}
	w.settle()
	w.verify()
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *world) act(c *container) {
	choice := w.random.IntN(10)
	w.tell("%s/%s of %s: choice %d", c.service, c.id, c.owner, choice)
	switch {
	case !c.running:
		w.start(c, c.exists)
	case choice < 5:
		w.restart(c, choice)
	case choice == 5:
		c.held = !c.held
		if w.random.IntN(2) == 0 {
			w.beginLoad()
		}
		w.send(c.event(map[bool]lb.EventType{true: lb.Hold, false: lb.Release}[c.held]))
		if c.held {
			w.verifyStaysOut(c)
		}
	case choice == 6 && c.owner == store.APIOwner: // the report comes late, when another may have its address
		w.kill(c)
		w.delayed = append(w.delayed, c.event(lb.Stop))
	case choice < 9:
		w.kill(c)
		w.report(c, c.event(lb.Stop))
	default:
		w.kill(c)
		c.exists = false
		w.report(c, c.event(lb.Remove))
	}
	if len(w.delayed) > 0 && w.random.IntN(3) == 0 {
		w.send(w.delayed[0])
		w.delayed = w.delayed[1:]
	}
}

// beginLoad makes a change that needs a reload, and gives that a few seconds to begin.
func (w *world) beginLoad() {
	unusual := lb.Service{Name: "unusual", Snippet: fmt.Sprint("description ", len(w.story))}
	_, _ = w.c.Owner("others").ReplaceContext(w.t.Context(), lb.Snapshot{Services: []lb.Service{unusual}})
	for i := 0; i < 100 && !w.haproxy.Loading(); i++ {
		time.Sleep(25 * time.Millisecond)
	}
}

// verifyStaysOut watches a container whose hold was acknowledged, for longer than any reload that was under way.
func (w *world) verifyStaysOut(c *container) {
	server := lb.StoreOf(w.c).View().Endpoint(c.service, c.id, c.owner).Server
	for i := 0; i < 100 && !w.disturbed && !w.drifted; i++ {
		require.False(w.t, w.haproxy.Serves(c.service, server), "%s/%s of %s serves while it is held", c.service, c.id, c.owner)
		time.Sleep(10 * time.Millisecond)
	}
}

func (w *world) kill(c *container) {
	c.running = false
	w.setListening(c.address, false)
}

// start runs a container on the lowest free address, as Docker does, and reports that after the given events.
func (w *world) start(c *container, readd bool, before ...lb.Event) {
	for port := uint16(1); ; port++ {
		c.address = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)
		if !slices.ContainsFunc(w.containers, func(o *container) bool { return o.running && o.address == c.address }) {
			break
		}
	}
	c.exists = true
	c.running = true
	c.run++
	w.setListening(c.address, true)
	w.setCheckTime(c.address, []time.Duration{0, 0, 40 * time.Millisecond, 1500 * time.Millisecond}[w.random.IntN(4)])
	loads := w.haproxy.Counts().Loads
	w.report(c, append(before, c.event(lb.Add))...)
	if readd && w.config.Readd == lb.ReaddReload {
		w.owedAt = loads
	}
}

func (w *world) restart(c *container, style int) {
	drain, stop := c.event(lb.Drain), c.event(lb.Stop)
	if style <= 1 {
		w.send(drain)
		time.Sleep(time.Duration(w.random.IntN(50)) * time.Millisecond)
	}
	if style == 0 { // nobody reports the restart
		return
	}
	w.kill(c)
	switch style {
	case 1:
		w.report(c, stop)
		w.start(c, true)
	case 2: // as one batch
		w.start(c, true, drain, stop)
	case 3: // only by its new run
		w.start(c, true)
	default:
		w.delayed = append(w.delayed, drain, stop)
		w.start(c, true)
	}
}

// report tells the Controller about a container, in its owner's way.
func (w *world) report(c *container, events ...lb.Event) {
	if c.owner == store.APIOwner {
		w.send(events...)
	} else {
		w.replace(c.owner)
	}
}

// send repeats events until they are acknowledged, and now and then once more.
func (w *world) send(events ...lb.Event) {
	w.tell("send %v", events)
	for range 1 + w.random.IntN(4)/3 {
		w.insist(func() (lb.Revision, error) { return w.c.ApplyContext(w.t.Context(), events...) })
	}
}

func (w *world) snapshot(owner string) lb.Snapshot {
	var snapshot lb.Snapshot
	for _, name := range simulated {
		s := lb.Service{Name: name}
		for _, c := range w.containers {
			if c.owner == owner && c.service == name && c.exists {
				phase := map[bool]lb.Phase{true: lb.PhaseRunning, false: lb.PhaseStopped}[c.running]
				s.Endpoints = append(s.Endpoints, lb.Endpoint{ID: c.id, Address: c.address.String(), Run: strconv.Itoa(c.run), Phase: phase})
			}
		}
		w.random.Shuffle(len(s.Endpoints), func(i, j int) { s.Endpoints[i], s.Endpoints[j] = s.Endpoints[j], s.Endpoints[i] })
		snapshot.Services = append(snapshot.Services, s)
	}
	if owner == "team" && w.extra != nil {
		snapshot.Services = append(snapshot.Services, *w.extra)
	}
	return snapshot
}

func (w *world) replace(owner string) {
	w.insist(func() (lb.Revision, error) { return w.sink(owner).ReplaceContext(w.t.Context(), w.snapshot(owner)) })
}

func (w *world) fault() {
	kind := w.random.IntN(14)
	service := simulated[w.random.IntN(2)]
	w.tell("fault %d on %s", kind, service)
	switch kind {
	case 0:
		w.spoilExchanges(1+w.random.IntN(6), w.random.IntN(4))
	case 1:
		w.haproxy.FailReloads(1 + w.random.IntN(2))
	case 2:
		w.disturbed = true
		_, _ = w.haproxy.Exchange(w.t.Context(), haproxy.Master, "reload")
	case 3:
		w.crashAfter(w.random.IntN(12))
	case 4:
		w.disturbed = true
		w.haproxy.Free() // or it could not start again
		_ = w.haproxy.Stop(true)
	case 5:
		w.drifted = true
		drift := []string{"set server %s/a weight 0", "set server %s/a state maint", "set server %s/b state ready", "set server %s/a addr 127.0.0.9 port 9", "disable health %s/b"}
		_, _ = w.haproxy.Exchange(w.t.Context(), haproxy.Current, fmt.Sprintf(drift[w.random.IntN(len(drift))], service))
	case 6:
		w.open = append(w.open, w.haproxy.Open(service))
	case 7: // the platform loses its data, and fills up again
		before := w.rows()
		sink := w.sink("platform")
		sink.Fail(assert.AnError)
		_, _ = sink.ReplaceContext(w.t.Context(), lb.Snapshot{})
		require.Equal(w.t, before, w.rows(), "rows went with a source's outage")
		w.replace("platform")
	case 8:
		w.failCommits(1 + w.random.IntN(3))
	case 9, 10:
		w.changeSite()
	case 11:
		w.moveListener()
	case 12:
		w.loseDisk()
	default:
		choices := []*lb.Service{nil, {Name: "extra", Routes: []lb.Route{{Path: "/x"}}}, {Name: "extra", Balance: lb.LeastConn}, {Name: "extra", Snippet: fake.BadKeyword}}
		w.extra = choices[w.random.IntN(len(choices))]
		w.replace("team")
	}
}

// settle ends the faults, lets every report arrive, and gives the Controller time.
func (w *world) settle() {
	w.tell("settle")
	for _, end := range w.open {
		end()
	}
	w.mend()
	for _, ev := range w.delayed {
		w.send(ev)
	}
	w.replace("platform") // as a source does at each start
	time.Sleep(8 * time.Second)
	if w.disturbed { // after a cold start, requests wait 15s for a source's endpoints
		time.Sleep(8 * time.Second)
	}
	isSettled := func() bool {
		// Listeners that pass their retry show as a pending reload only after the other retries.
		hasMoved := slices.Contains(w.haproxy.Listening(), netip.MustParseAddrPort(w.config.Listeners[0].Bind))
		return hasMoved && w.c.Status().HAProxy.PendingReload == "" && w.c.Ready() && lb.StoreOf(w.c).View().Setup().Refused == nil
	}
	for i := 0; i < 60 && !isSettled(); i++ {
		time.Sleep(5 * time.Second)
	}
	synctest.Wait()
}

// rows lists the endpoints that the Controller has.
func (w *world) rows() (rows []string) {
	v := lb.StoreOf(w.c).View()
	for _, service := range v.AllServices() {
		for _, e := range v.Present(service) {
			rows = append(rows, fmt.Sprint(e.Service, " ", e.ID, " ", e.Owner, " ", e.Address, " held ", e.Hold != nil))
		}
	}
	slices.Sort(rows)
	return rows
}

func (w *world) verify() {
	view := lb.StoreOf(w.c).View()
	for _, name := range view.AllServices() {
		require.True(w.t, view.IsSuspect(name) || len(view.Rejected(name)) == 0, "the problems of %s would not be shown", name)
	}
	var rows []string
	serving := map[string][]string{}
	for _, c := range w.containers {
		if c.exists {
			rows = append(rows, fmt.Sprint(c.service, " ", c.id, " ", c.owner, " ", c.address, " held ", c.held))
		}
		if c.running && !c.held {
			serving[c.service] = append(serving[c.service], c.address.String())
		}
	}
	slices.Sort(rows)
	verifyServing := func(when string) {
		for _, service := range simulated {
			require.Equal(w.t, slices.Sorted(slices.Values(serving[service])), w.haproxy.Serving(service), "who serves %s, %s", service, when)
		}
	}
	require.Equal(w.t, rows, w.rows(), "the rows that were acknowledged")
	verifyServing("once settled")
	w.verifySite("once settled")
	require.Contains(w.t, w.haproxy.Listening(), netip.MustParseAddrPort(w.config.Listeners[0].Bind), "the listener has not moved")
	faults := w.haproxy.Faults()
	require.Zero(w.t, faults.Stalls, "a reload tried a port that was taken")
	require.Zero(w.t, faults.Overlaps, "two writes of the files overlapped")
	require.Greater(w.t, w.haproxy.Counts().Loads, w.owedAt, "a re-add forced no reload")
	for _, r := range w.c.History() {
		require.False(w.t, r.Kind == lb.KindReloaded && r.Message == "", "a reload had no reason")
	}
	for _, p := range w.c.Status().Problems {
		require.Contains(w.t, []lb.ProblemKind{lb.ProblemServiceUnserved, lb.ProblemFlapping, lb.ProblemRejected, lb.ProblemConnectionsCut}, p.Kind, "a problem did not clear: %v", p)
	}

	before := w.haproxy.Counts()
	w.crashAfter(0)
	for _, owner := range []string{"platform", "team"} {
		w.replace(owner)
	}
	time.Sleep(3 * time.Second)
	require.Equal(w.t, before, w.haproxy.Counts(), "a restart, and the same state again, must send nothing")
	require.Equal(w.t, rows, w.rows(), "the rows after a crash")

	w.shutDown()
	require.NoError(w.t, cmp.Or(w.haproxy.Stop(true), w.haproxy.Start()))
	time.Sleep(2 * time.Second)
	verifyServing("from the files alone")
	w.verifySite("from the files alone")
}
