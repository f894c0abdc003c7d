package main

import "time"

// checks measures lbctl's changes with its default health checks, which an endpoint must pass before it gets traffic.
// The other contenders would send it traffic unchecked, so they are left out.
func (b *bench) checks() {
	header("With the default checks, endpoints", "Add one", "Remove one", "A new service with its route")
	for _, size := range []int{100, 10_000} {
		b.checksOf(workload{endpoints: size, checked: true})
	}
}

func (b *bench) checksOf(w workload) {
	all := b.start(w, b.startLbctl)
	defer stopAll(all)
	adds, removals := addAndRemove(all, w, 21, 20*time.Millisecond)
	service := inTurn(5, all[lbctl].newService(w))
	printRow(w.String(), ms(adds[lbctl]), ms(removals[lbctl]), ms(service[lbctl]))
}
