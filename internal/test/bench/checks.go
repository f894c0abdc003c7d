package main

import "time"

// checks measures lbctl's changes with its default health checks, which an endpoint must pass before it gets traffic.
// The other contenders would send it traffic unchecked, so they are left out.
func (b *bench) checks() {
	header("With the default checks, endpoints", "Add one", "Without checks", "Remove one", "A new service with its route")
	for _, size := range []int{100, 10_000} {
		b.checksOf(workload{endpoints: size, checked: true})
	}
}

func (b *bench) checksOf(w workload) {
	unchecked := b.start(workload{endpoints: w.endpoints}, b.startLbctl)[0]
	defer unchecked.stop()
	unchecked.name = "unchecked"
	checked := b.start(w, b.startLbctl)[0]
	defer checked.stop()

	adds, removals := addAndRemove([]contender{checked, unchecked}, w, 51, 20*time.Millisecond)
	service := inTurn(5, checked.newService(w))
	printRow(w.String(), ms(adds[0]), ms(adds[1]), ms(removals[0]), ms(service[0]))
	b.atMost("Add one endpoint of "+w.String()+", to one without", ratio(adds[0], adds[1]), 5, "x")
}
