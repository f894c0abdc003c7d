package main

import (
	"slices"
	"sync"
	"time"
)

// The contenders' places in what startAll returns.
const (
	lbctl = iota
	floor
	reload
	traefik
)

func (b *bench) startAll(w workload) []contender {
	return b.start(w, b.startLbctl, b.startFloor, b.startReloader, b.startTraefik)
}

func changesHeader() {
	header("Time until traffic shows it", "lbctl", "Raw socket", "Check and reload", "Traefik")
}

func (b *bench) changes() {
	changesHeader()
	var smallAdd, smallRemoval time.Duration
	for _, size := range []int{100, 1000, 10_000} {
		func() {
			w := workload{endpoints: size}
			all := b.startAll(w)
			defer stopAll(all)
			add, removal := b.oneEndpoint(all, w)
			switch size {
			case 100:
				smallAdd = add
				smallRemoval = removal
				b.againstTraefik(all, w)
			case 10_000:
				b.atMost("Add one endpoint of 10000, to one of 100", ratio(add, smallAdd), 1.5, "x")
				b.atMost("Remove one endpoint of 10000, to one of 100", ratio(removal, smallRemoval), 1.5, "x")
				b.manyChanges(all)
				b.serviceChanges(all, w)
				b.atMost("Resident memory after all these changes", all[lbctl].pids().memory("VmRSS"), 75, " MiB")
			}
		}()
	}
}

// oneEndpoint measures an add and a removal on every contender, and returns lbctl's times.
func (b *bench) oneEndpoint(all []contender, w workload) (add, removal time.Duration) {
	adds, removals := addAndRemove(all[:reload], w, 301, 2*time.Millisecond)
	slowAdds, slowRemovals := addAndRemove(all[reload:], w, 5, 100*time.Millisecond)

	title := "Add one endpoint of " + w.String()
	row(title, append(adds, slowAdds...)...)
	b.atMost(title+", to the raw socket", ratio(adds[lbctl], adds[floor]), 1.7, "x")
	title = "Remove one endpoint of " + w.String()
	row(title, append(removals, slowRemovals...)...)
	b.atMost(title+", to the raw socket", ratio(removals[lbctl], removals[floor]), 2, "x")
	return adds[lbctl], removals[lbctl]
}

// againstTraefik has the two take turns with the same rests, since a longer rest makes any change slower.
func (b *bench) againstTraefik(all []contender, w workload) {
	if len(all) <= traefik {
		return
	}
	adds, _ := addAndRemove([]contender{all[lbctl], all[traefik]}, w, 101, 10*time.Millisecond)
	title := "Add one endpoint of " + w.String()
	row(title+", in turn with Traefik", adds[0], 0, 0, adds[1])
	b.atMost(title+", to Traefik's", ratio(adds[0], adds[1]), 0.8, "x")
}

// addAndRemove returns each contender's median time for an add, and for a removal.
func addAndRemove(some []contender, w workload, n int, rest time.Duration) (adds, removals []time.Duration) {
	removalsBy := map[string][]time.Duration{}
	adds = rounds(some, n, func(c contender, round int) time.Duration {
		add := change{service: round * 7 % w.services(), endpoint: newEndpoint(addedPort)}
		remove := change{service: add.service, endpoint: add.endpoint, remove: true}
		took := c.time(add)
		time.Sleep(rest)
		removalsBy[c.name] = append(removalsBy[c.name], c.time(remove))
		time.Sleep(rest)
		return took
	})
	for _, c := range some {
		removals = append(removals, median(removalsBy[c.name]))
	}
	return adds, removals
}

func (b *bench) manyChanges(all []contender) {
	measure := func(send func(c contender, adds []change)) func(contender, int) time.Duration {
		return func(c contender, _ int) time.Duration {
			var adds, removals []change
			for i := range 1000 {
				add := change{service: i % 100, endpoint: newEndpoint(addedPort + i/100)}
				adds = append(adds, add)
				removals = append(removals, change{service: add.service, endpoint: add.endpoint, remove: true})
			}
			var answered time.Duration
			began := time.Now()
			took := c.latency(adds[len(adds)-1], func() {
				send(c, adds)
				answered = time.Since(began)
			})
			time.Sleep(200 * time.Millisecond)
			c.latency(removals[len(removals)-1], func() { c.send(removals...) })
			time.Sleep(time.Second)
			return max(took, answered)
		}
	}
	batch := rounds(all, 5, measure(func(c contender, adds []change) { c.send(adds...) }))
	row("1,000 changes as one batch", batch...)
	b.atMost("1,000 changes as one batch, to the raw socket", ratio(batch[lbctl], batch[floor]), 1, "x")
	if len(all) > traefik {
		b.atMost("1,000 changes as one batch, to Traefik's", ratio(batch[lbctl], batch[traefik]), 0.7, "x")
	}

	calls := rounds(all[:reload], 5, measure(func(c contender, adds []change) {
		if c.name != "lbctl" {
			c.send(adds...)
			return
		}
		var clients sync.WaitGroup
		for share := range slices.Chunk(adds, len(adds)/16+1) {
			clients.Go(func() {
				client := c.client()
				defer client.Close()
				for i := range share {
					must(client.Send(b.ctx, events(share[i:i+1])...))
				}
			})
		}
		clients.Wait()
	}))
	row("1,000 calls from 16 clients", calls...)
	b.atMost("1,000 calls from 16 clients, to the raw socket", ratio(calls[lbctl], calls[floor]), 2, "x")
	status := must(all[lbctl].client().Status(b.ctx))
	b.atMost("Reloads for all the endpoint changes at 10000", float64(status.HAProxy.Reloads), 0, "")
}
