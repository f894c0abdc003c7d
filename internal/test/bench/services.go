package main

import (
	"fmt"
	"time"
)

// serviceRest comes before each change that may need a reload. It is longer than reload_interval.
const serviceRest = 600 * time.Millisecond

// services is the end of the part "changes", by itself.
func (b *bench) services() {
	changesHeader()
	w := workload{endpoints: 10_000}
	all := b.startAll(w)
	defer stopAll(all)
	b.serviceChanges(all, w)
}

// serviceChanges measures a new service and a changed rule. A change that follows a rest finds the
// caches cold, so they are compared with an endpoint's add that follows the same rest.
func (b *bench) serviceChanges(all []contender, w workload) {
	ours := inTurn(15, all[lbctl].restedAdd, all[lbctl].newService(w), all[lbctl].changedRule(w))
	add := ours[0]
	services := []time.Duration{lbctl: ours[1], floor: 0}
	rules := []time.Duration{lbctl: ours[2], floor: 0}
	for _, c := range all[reload:] {
		theirs := inTurn(5, c.newService(w), c.changedRule(w))
		services = append(services, theirs[0])
		rules = append(rules, theirs[1])
	}

	row("Add one endpoint, after a rest", add)
	row("A new service with its route", services...)
	row("A changed rule", rules...)
	b.atMost("A new service, to an endpoint's add", ratio(services[lbctl], add), 3, "x")
	if len(all) > traefik {
		b.atMost("A new service, to Traefik's", ratio(services[lbctl], services[traefik]), 0.2, "x")
	}
	b.atMost("A changed rule, to an endpoint's add", ratio(rules[lbctl], add), 2, "x")
	b.ruledService(all[lbctl])
}

// ruledService times the calls themselves. The first such service takes a reload, and the median leaves that out.
func (b *bench) ruledService(c contender) {
	timed := func(call func(round int)) func(int) time.Duration {
		return func(round int) time.Duration {
			time.Sleep(serviceRest)
			began := time.Now()
			call(round)
			return time.Since(began)
		}
	}
	allowing := func(i int) string { return plainRoute(i) + ", allow: [127.0.0.0/8]" }
	times := inTurn(15,
		timed(func(round int) { b.addSingly(c.process, allowing, round, round+1) }),
		timed(func(round int) { c.send(change{service: 600 + round, endpoint: newEndpoint(addedPort)}) }))
	row("A new service with a rule, until the call returns", times[0])
	b.atMost("A new service with a rule, to an endpoint's add, until the calls return", ratio(times[0], times[1]), 2, "x")
}

// restedAdd adds an endpoint to a service that is far from those of the other measurements.
func (c contender) restedAdd(round int) time.Duration {
	time.Sleep(serviceRest)
	return c.add(500 + round)
}

func (c contender) newService(w workload) func(int) time.Duration {
	return func(round int) time.Duration {
		time.Sleep(serviceRest)
		return c.add(w.services() + round)
	}
}

// changedRule gives a response header of the first new service another value.
func (c contender) changedRule(w workload) func(int) time.Duration {
	return func(round int) time.Duration {
		time.Sleep(serviceRest)
		return c.time(change{service: w.services(), version: fmt.Sprint("v", round)})
	}
}
