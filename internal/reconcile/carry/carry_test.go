package carry_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

var start = time.Unix(0, 0)

// backend returns a backend whose servers have the weights, and are named "0", "1" and so on.
func backend(pool render.Pool, weights ...int) render.Backend {
	b := render.Backend{Name: "shop", Pool: pool}
	for i, weight := range weights {
		b.Servers = append(b.Servers, render.Server{Name: fmt.Sprint(i), Weight: weight})
	}
	return b
}

// worker returns a worker with a limit on each server, some requests that wait, and so many open on each.
func worker(limit, waiting int, open ...int) haproxy.Worker {
	stats := haproxy.BackendStats{Open: waiting, Queued: waiting, Servers: map[string]haproxy.ServerStats{}}
	for i, n := range open {
		stats.Open += n
		stats.Servers[fmt.Sprint(i)] = haproxy.ServerStats{Status: "UP", Open: n, Limit: limit}
	}
	return haproxy.Worker{Stats: map[string]haproxy.BackendStats{"shop": stats}}
}

func weights(servers []render.Server) (list []int) {
	for _, s := range servers {
		list = append(list, s.Weight)
	}
	return list
}

func observed(workers ...haproxy.Worker) *carry.Load {
	var load carry.Load
	load.Observe([]string{"shop"}, workers)
	return &load
}

func TestALimitIsSharedBetweenWorkers(t *testing.T) {
	for name, tc := range map[string]struct {
		old   []haproxy.Worker
		limit int // 0 is the whole
	}{
		"alone":                        {nil, 0},
		"beside two old ones":          {[]haproxy.Worker{worker(5, 0, 2), worker(5, 0, 1)}, 7},
		"an old one's queue counts":    {[]haproxy.Worker{worker(5, 2, 1)}, 7},
		"but only up to its own limit": {[]haproxy.Worker{worker(5, 40, 5)}, 5},
		"never 0, which would be none": {[]haproxy.Worker{worker(10, 0, 10)}, 1},
	} {
		load := observed(append([]haproxy.Worker{worker(10, 0, 3)}, tc.old...)...)
		assert.Equal(t, tc.limit, load.ForCurrent(backend(render.Pool{MaxConn: 10}, 100))[0].MaxConn, name)
	}
}

func TestASuccessorGetsWhatItsPredecessorsCannotUse(t *testing.T) {
	b := backend(render.Pool{MaxConn: 10}, 100)
	load := observed(worker(6, 0, 1), worker(5, 0, 2))
	assert.Equal(t, 2, load.ForSuccessor(b)[0].MaxConn)
	load.Succeed()
	assert.Equal(t, 2, load.ForCurrent(b)[0].MaxConn, "until the workers are counted again")
}

func TestAServerThatOldWorkersFillIsSetAsideOnlyIfAnotherHasRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		balance   string
		old, want []int
		full      bool
	}{
		"one has room":    {"roundrobin", []int{2, 1}, []int{0, 100}, false},
		"none has":        {"roundrobin", []int{2, 2}, []int{100, 100}, true},
		"a hash ties":     {"source", []int{2, 0}, []int{100, 100}, true},
		"neither is full": {"source", []int{1, 1}, []int{100, 100}, false},
	} {
		b := backend(render.Pool{MaxConn: 2, Balance: tc.balance}, 100, 100)
		load := observed(worker(1, 0, 0, 0), worker(2, 0, tc.old...))
		assert.Equal(t, tc.want, weights(load.ForCurrent(b)), name)
		full, _ := load.Full(b)
		assert.Equal(t, tc.full, full, name)
	}
}

func TestAServerStaysSetAsideUntilTheWorkersAreCountedAgain(t *testing.T) {
	b := backend(render.Pool{MaxConn: 1}, 100, 100)
	load := observed(worker(1, 0, 1, 0))
	assert.Equal(t, []int{0, 100}, weights(load.ForSuccessor(b)))
	load.Succeed()
	assert.Equal(t, []int{0, 100}, weights(load.ForCurrent(b)))
}

func TestALoweredLimitStandsOnlyIfItStrandsNoRequest(t *testing.T) {
	admitting := func(w haproxy.Worker, total uint64) haproxy.Worker {
		s := w.Stats["shop"].Servers["0"]
		s.Counts.Begun = total
		w.Stats["shop"].Servers["0"] = s
		return w
	}
	for name, tc := range map[string]struct {
		// seen has what the worker shows at each second, from just before its limit is lowered.
		seen            []haproxy.Worker
		limit           int
		pending, failed int
	}{
		"it has places to spare":  {[]haproxy.Worker{worker(10, 0, 2), worker(8, 0, 3)}, 8, 0, 0},
		"it would have none":      {[]haproxy.Worker{worker(10, 0, 9), worker(10, 0, 9)}, 0, 0, 0},
		"it is too soon to tell":  {[]haproxy.Worker{worker(10, 9, 10), admitting(worker(9, 9, 9), 9)}, 9, 1, 0},
		"its queue moves":         {[]haproxy.Worker{worker(10, 9, 10), admitting(worker(9, 9, 9), 9), admitting(worker(9, 9, 9), 18)}, 9, 0, 0},
		"its queue is too long":   {[]haproxy.Worker{worker(10, 90, 10), admitting(worker(9, 90, 9), 9)}, 9, 0, 1},
		"long requests have them": {[]haproxy.Worker{worker(10, 1, 10), worker(9, 1, 9), worker(9, 1, 9)}, 9, 0, 1},
	} {
		b := backend(render.Pool{MaxConn: 10}, 100)
		load := observed(tc.seen[0])
		load.Part(start, b, true)
		load.Lowered()
		assert.Equal(t, tc.limit, load.ForCurrent(b)[0].MaxConn, name)
		var pending, failed int
		for i, w := range tc.seen[1:] {
			load.Observe([]string{"shop"}, []haproxy.Worker{w})
			pending, failed = load.Try(start.Add(time.Duration(i+1)*time.Second), b, false)
		}
		assert.Equal(t, []int{tc.pending, tc.failed}, []int{pending, failed}, name)
		assert.Equal(t, tc.limit*(1-failed), load.ForCurrent(b)[0].MaxConn, name)
	}
}

func TestLeastConnWeightsEvenOutTheOldWorkersConnections(t *testing.T) {
	for name, tc := range map[string]struct{ configured, old, current, want []int }{
		"none":               {[]int{100, 50}, []int{0, 0}, []int{9, 0}, []int{100, 50}},
		"all on one":         {[]int{100, 100}, []int{40, 0}, []int{0, 0}, []int{1, 100}},
		"just one":           {[]int{100, 100}, []int{1, 0}, []int{0, 0}, []int{88, 100}},
		"in proportion":      {[]int{2, 1}, []int{40, 20}, []int{0, 0}, []int{100, 50}},
		"long since evened":  {[]int{100, 100}, []int{40, 0}, []int{380, 420}, []int{92, 100}},
		"a drain stays at 0": {[]int{0, 100, 100}, []int{90, 40, 0}, []int{0, 0, 0}, []int{0, 1, 100}},
	} {
		var load carry.Load
		load.Observe([]string{"shop"}, []haproxy.Worker{worker(0, 0, tc.current...), worker(0, 0, tc.old...)})
		assert.Equal(t, tc.want, weights(load.ForCurrent(backend(render.Pool{Balance: "leastconn"}, tc.configured...))), name)
	}
}

func TestARampRisesBySixteenthsAndCanBeResumedFromItsWeight(t *testing.T) {
	b := backend(render.Pool{SlowStart: 16 * time.Second}, 100)
	var ramps carry.Ramps
	ramps.Begin("shop", b.Servers[0], start)
	for second := range 16 {
		now := start.Add(time.Duration(second) * time.Second)
		live := ramps.Weigh(now, b)
		assert.Equal(t, 100*(second+1)/16, live[0].Weight)

		var next carry.Ramps
		next.Resume(now, live, &b)
		assert.Equal(t, live, next.Weigh(now, b))
	}
	ramps.Weigh(start.Add(16*time.Second), b)
	assert.Empty(t, ramps.Backends())
}

func TestARampEndsWithItsRun(t *testing.T) {
	for name, change := range map[string]func(*render.Server){
		"down":     func(s *render.Server) { s.Down = true },
		"stopped":  func(s *render.Server) { s.Admin = render.Maint },
		"re-added": func(s *render.Server) { s.Generation++ },
	} {
		b := backend(render.Pool{SlowStart: time.Hour}, 100)
		var ramps carry.Ramps
		ramps.Begin("shop", b.Servers[0], start)
		change(&b.Servers[0])
		assert.Equal(t, []int{100}, weights(ramps.Weigh(start, b)), name)
		assert.Empty(t, ramps.Backends(), name)
	}
}

func TestAnOldWorkersVerdictIsForItsOwnRunOnly(t *testing.T) {
	name := haproxy.ServerName{Backend: "shop", Server: "0"}
	b := backend(render.Pool{Check: &render.Check{Interval: time.Second, Rise: 1, Fall: 2}}, 100)
	reading := func(down bool, p haproxy.Progress) haproxy.Live {
		s := b.Servers[0]
		s.Down = down
		return haproxy.Live{Info: haproxy.Info{PID: 7}, Servers: map[string][]render.Server{"shop": {s}}, Progress: map[haproxy.ServerName]haproxy.Progress{name: p}}
	}
	for generation, want := range [][]carry.Verdict{{{ServerName: name}}, nil} {
		var streaks carry.Streaks
		checking := reading(true, haproxy.Progress{Checking: true})
		streaks.Inherit(checking, &b, checking.Servers["shop"])
		assert.Equal(t, map[int][]string{7: {"shop"}}, streaks.Awaited())
		streaks.Harvest(7, reading(false, haproxy.Progress{Judged: true, Score: 2}))

		now := backend(b.Pool, 100)
		now.Servers[0].Generation = uint64(generation)
		assert.Equal(t, want, streaks.Judge(start, checking, map[string]*render.Backend{"shop": &now}))
	}
}

func TestAPlaceThatIsFreeBetweenTwoRequestsIsSpokenFor(t *testing.T) {
	b := backend(render.Pool{MaxConn: 2}, 100, 100)
	// The oldest worker has a request on server 0. The current one has none there just now, and a queue.
	load := observed(worker(1, 5, 0, 1), worker(1, 0, 1, 0))
	assert.Equal(t, []int{0, 100}, weights(load.ForSuccessor(b)))
}

func TestAVerdictThatWasGivenToAWorkerIsNotTakenForItsOwnCheck(t *testing.T) {
	name := haproxy.ServerName{Backend: "shop", Server: "a"}
	b := &render.Backend{Name: "shop", Servers: []render.Server{{Name: "a"}}}
	b.Pool.Check = &render.Check{Interval: time.Second, Rise: 2, Fall: 3}
	failed := func(pid, score int) haproxy.Live {
		return haproxy.Live{
			Info:     haproxy.Info{PID: pid},
			Servers:  map[string][]render.Server{"shop": b.Servers},
			Progress: map[haproxy.ServerName]haproxy.Progress{name: {Judged: true, Failed: true, Score: score}},
		}
	}
	var streaks carry.Streaks
	backends := map[string]*render.Backend{"shop": b}
	now := time.Now()
	streaks.Inherit(failed(1, 2), b, b.Servers)
	assert.Empty(t, streaks.Judge(now, failed(2, 4), backends), "it was set up, which reset its score")
	assert.Equal(t, []carry.Verdict{{ServerName: name, Down: true}}, streaks.Judge(now.Add(time.Second), failed(2, 3), backends))
}
