package main

import (
	"fmt"
	"time"
)

// A sample is some load on one HAProxy.
type sample struct {
	*process
	haproxy pids
	load    load
}

func (b *bench) sampleOf(p *process, l load) sample {
	return sample{process: p, haproxy: b.haproxyOf(p), load: l}
}

// cost returns HAProxy's CPU time for a request.
func (b *bench) cost(s sample) time.Duration {
	before := s.haproxy.threadTime()
	answers, _ := s.load.run(b.ctx, s.process, 100*time.Millisecond)
	return (s.haproxy.threadTime() - before) / time.Duration(answers)
}

// compareCosts prints the costs of the two samples of some pairs, and notes the median of their ratios.
// The rounds are many and short, since the machine's speed drifts within a second.
func (b *bench) compareCosts(title string, limit float64, pairs ...[2]sample) {
	var first, second []time.Duration
	var ratios []float64
	for round := range 105 {
		pair := pairs[round%len(pairs)]
		first = append(first, b.cost(pair[0]))
		second = append(second, b.cost(pair[1]))
		ratios = append(ratios, ratio(first[round], second[round]))
	}
	printRow(title, microseconds(median(first)), microseconds(median(second)))
	b.atMost(title, median(ratios), limit, "x")
}

func microseconds(d time.Duration) string { return fmt.Sprintf("%.1f µs", d.Seconds()*1e6) }

// requests measures HAProxy's CPU time for a request, while other services use every kind of rule.
func (b *bench) requests() {
	header("HAProxy's CPU time for a request", "The first", "The second")
	b.againstHandwritten()
	b.counting()
	b.besideOthers("A route with one header, beside 1,000 other header names, to alone", ownHeader, 1001, 1, 1.1)
	b.besideOthers("1,000 `**.` hosts, to 100", deepHost, 1000, 100, 1.5)
	b.besideOthers("Regex routes on 1,000 hosts, to 100", regexRoute, 1000, 100, 1.5)
	b.addedAtRunTime()

	header("Memory", "The first", "The second")
	b.memoryOfShapes()
	b.memoryOfSingleAdds()
}

// againstHandwritten runs seven of each, since two processes with one config can differ by a twentieth.
func (b *bench) againstHandwritten() {
	w := workload{endpoints: 2000, ruled: 100}
	var ours, theirs []*process
	for i := range 7 {
		ours = append(ours, b.start(w, b.startLbctl)[0].process)
		defer ours[i].stop()
		theirs = append(theirs, b.startHandwritten(w))
		defer theirs[i].stop()
	}
	compare := func(title string, l load, limit float64) {
		var pairs [][2]sample
		for i, p := range theirs {
			pairs = append(pairs, [2]sample{b.sampleOf(ours[i], l), {process: p, haproxy: p.pids(), load: l}})
		}
		b.compareCosts(title, limit, pairs...)
	}

	compare("A plain route, to a hand-written config", load{host: host, hosts: 1}, 1.05)
	compare("32 plain routes at once, likewise", load{host: host, hosts: w.services()}, 1.05)
	compare("An allow-list and two headers, likewise", load{host: ruledHost, hosts: 1}, 1.15)
	compare("32 routes with those rules at once, likewise", load{host: ruledHost, hosts: w.ruled}, 1.15)
	if status := must(ours[0].client().Status(b.ctx)); status.HAProxy.Version >= "3" {
		// That config has HAProxy's default, which opens a connection to the endpoint for each new client.
		compare("GETs with a connection each, likewise", load{host: host, hosts: 1, once: true}, 0.68)
	}
}

// A kindOfService gives the keys of service i, besides its name and its endpoint. It must take "/" on deepName(i).
type kindOfService func(i int) string

func deepName(i int) string { return fmt.Sprintf("a.b.t%d.test", i) }

func ownHeader(i int) string {
	return fmt.Sprintf("routes: [{host: %s, request_headers: {X-Name-%d: v}}]", deepName(i), i)
}

func deepHost(i int) string { return fmt.Sprintf(`routes: [{host: "**.t%d.test"}]`, i) }

func regexRoute(i int) string {
	return fmt.Sprintf(`routes: [{host: %s, match: regex, path: "/(u%d/[0-9]+)?"}]`, deepName(i), i)
}

func plainRoute(i int) string { return fmt.Sprintf("routes: [{host: %s}]", deepName(i)) }

// yaml returns the services from one up to another, to continue a list.
func (kind kindOfService) yaml(from, to int) (text string) {
	for i := from; i < to; i++ {
		const service = "  - {name: t%d, health: {type: none}, endpoints: [{id: e, address: %q}], %s}\n"
		text += fmt.Sprintf(service, i, firstEndpoint, kind(i))
	}
	return text
}

// startWith runs lbctl with so many services of a kind.
func (b *bench) startWith(kind kindOfService, n int) *process {
	return b.start(workload{endpoints: perService, ruled: 1, more: kind.yaml(0, n)}, b.startLbctl)[0].process
}

// addSingly gives an lbctl the services of a kind from one up to another, each by a call of its own.
func (b *bench) addSingly(p *process, kind kindOfService, from, to int) {
	client := p.client()
	defer client.Close()
	for i := from; i < to; i++ {
		must(client.Put(b.ctx, fmt.Sprint("team-", i), "", "", []byte("services:\n"+kind.yaml(i, i+1))))
	}
}

func (b *bench) besideOthers(title string, kind kindOfService, many, few int, limit float64) {
	crowded := b.startWith(kind, many)
	defer crowded.stop()
	sparse := b.startWith(kind, few)
	defer sparse.stop()
	hosts := func(n int) load {
		if few == 1 { // the same route in both
			n = 1
		}
		return load{host: deepName, hosts: n}
	}
	b.compareCosts(title, limit, [2]sample{b.sampleOf(crowded, hosts(many)), b.sampleOf(sparse, hosts(few))})
}

func (b *bench) addedAtRunTime() {
	compare := func(title string, kind kindOfService, n int, limit float64) {
		added := b.startWith(kind, 1)
		defer added.stop()
		b.addSingly(added, kind, 1, n+1)
		loaded := b.startWith(kind, n+1)
		defer loaded.stop()
		l := load{host: func(i int) string { return deepName(i + 1) }, hosts: n}
		b.compareCosts(title, limit, [2]sample{b.sampleOf(added, l), b.sampleOf(loaded, l)})
	}
	compare("150 `**.` hosts added singly, to the same when loaded", deepHost, 150, 1.5)
	compare("An endpoint added at run time, to one that was loaded", plainRoute, 1, 1.1)
}

func (b *bench) compareMemory(title string, first, second pids, limit float64) {
	ours, other := first.memory("VmRSS"), second.memory("VmRSS")
	printRow(title, fmt.Sprintf("%.0f MiB", ours), fmt.Sprintf("%.0f MiB", other))
	b.atMost(title, ours/other, limit, "x")
}

func (b *bench) memoryOfShapes() {
	withNames := func(distinct int) kindOfService {
		return func(i int) string {
			return fmt.Sprintf("%s, sticky: {cookie: c%d}, request_headers: {X-Name-%[2]d: v}", plainRoute(i), i%distinct)
		}
	}
	own := b.startWith(withNames(200), 200)
	defer own.stop()
	alike := b.startWith(withNames(1), 200)
	defer alike.stop()
	const title = "HAProxy's memory for 200 services with their own cookie and header name, to 200 alike"
	b.compareMemory(title, b.haproxyOf(own), b.haproxyOf(alike), 2)
}

func (b *bench) memoryOfSingleAdds() {
	singly := b.startWith(regexRoute, 1)
	defer singly.stop()
	b.addSingly(singly, regexRoute, 1, 1000)
	together := b.startWith(regexRoute, 1000)
	defer together.stop()
	b.compareMemory("lbctl's memory after 1,000 regex services came singly, to all at once", singly.pids(), together.pids(), 1.3)
}
