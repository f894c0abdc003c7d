package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
)

// startAll starts every contender on one fleet.
func (b *bench) startAll(endpoints int) []contender {
	starts := []func(int) contender{b.startLbctl, b.startFloor, b.startReloader}
	if b.traefik != "" {
		starts = append(starts, b.startTraefik)
	}
	var all []contender
	for _, start := range starts {
		c := start(endpoints)
		c.awaitService(0)
		all = append(all, c)
	}
	time.Sleep(2 * time.Second) // let each finish the background work of its start
	return all
}

// The contenders' places in what startAll returns.
const (
	lbctl = iota
	floor
	reload
)

var lastID int

func newEndpoint(port int) endpoint {
	lastID++
	return endpoint{id: fmt.Sprint("n", lastID), port: port}
}

// latency is the time from the start of send until traffic shows the last change.
// A removal shows when a whole turn of the round robin has passed without the
// endpoint, provided that two more turns bear that out.
func (c contender) latency(last change, send func()) time.Duration {
	conn := &traffic.Conn{Address: c.address}
	defer conn.Close()
	check(conn.Connect())
	var sending errgroup.Group
	began := time.Now()
	without := 0
	sending.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		send()
		return nil
	})
	var took time.Duration
	c.await(conn, last.service, func(port int) bool {
		without++
		if port == last.port || port == 0 {
			without = 0
		}
		if !last.remove || without == perService+2 {
			took = time.Since(began)
		}
		if last.remove {
			return without > 3*perService
		}
		return port == last.port
	})
	check(sending.Wait())
	return took
}

// rounds runs a measurement on each of some contenders in turn, and returns the medians.
// Taking turns spreads any other load on the machine over all of them.
func rounds(all []contender, n int, measure func(c contender, round int) time.Duration) []time.Duration {
	times := make([][]time.Duration, len(all))
	for round := range n {
		for i, c := range all {
			times[i] = append(times[i], measure(c, round))
		}
	}
	medians := make([]time.Duration, len(all))
	for i := range all {
		medians[i] = median(times[i])
	}
	return medians
}

func row(title string, times ...time.Duration) {
	fmt.Print("| ", title)
	for _, t := range append(times, make([]time.Duration, 4-len(times))...) {
		fmt.Print(" | ", ms(t))
	}
	fmt.Println(" |")
}

func (b *bench) changes() {
	header("Time until traffic shows it", "lbctl", "Raw socket", "Check and reload", "Traefik")
	var smallest [2]time.Duration
	for _, size := range []int{100, 1000, 10_000} {
		func() {
			all := b.startAll(size)
			for _, c := range all {
				defer c.stop()
			}
			for i, times := range oneEndpoint(all, size/perService) {
				title := fmt.Sprintf("%s one endpoint of %d", []string{"Add", "Remove"}[i], size)
				row(title, times...)
				b.atMost(title+", to the raw socket", ratio(times[lbctl], times[floor]), 2, "x")
				switch size {
				case 100:
					smallest[i] = times[lbctl]
				case 10_000:
					b.atMost(title+", to one of 100", ratio(times[lbctl], smallest[i]), 1.5, "x")
				}
			}
			if size == 10_000 {
				b.manyChanges(all)
				b.newService(all, size/perService)
				b.atMost("Resident memory after all these changes", all[lbctl].procField("VmRSS")/1024, 80, " MiB")
			}
		}()
	}
}

// oneEndpoint returns each contender's median time for an add, and for a removal.
func oneEndpoint(all []contender, services int) (medians [2][]time.Duration) {
	measure := func(some []contender, n int, rest time.Duration) {
		removals := map[string][]time.Duration{}
		medians[0] = append(medians[0], rounds(some, n, func(c contender, round int) time.Duration {
			add := change{service: round * 7 % services, endpoint: newEndpoint(addedPort)}
			remove := change{service: add.service, endpoint: add.endpoint, remove: true}
			took := c.latency(add, func() { c.send(add) })
			time.Sleep(rest)
			removals[c.name] = append(removals[c.name], c.latency(remove, func() { c.send(remove) }))
			time.Sleep(rest)
			return took
		})...)
		for _, c := range some {
			medians[1] = append(medians[1], median(removals[c.name]))
		}
	}
	measure(all[:reload], 301, 2*time.Millisecond)
	measure(all[reload:], 5, 100*time.Millisecond)
	return medians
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
	b.atMost("1,000 calls from 16 clients, to the raw socket", ratio(calls[lbctl], calls[floor]), 3, "x")
	status := must(all[lbctl].client().Status(b.ctx))
	b.atMost("Reloads for all the endpoint changes at 10000", float64(status.HAProxy.Reloads), 0, "")
}

func (b *bench) newService(all []contender, services int) {
	withoutFloor := slices.Concat(all[:floor], all[floor+1:])
	times := rounds(withoutFloor, 9, func(c contender, round int) time.Duration {
		time.Sleep(600 * time.Millisecond) // a round is then longer than reload_interval
		add := change{service: services + round, endpoint: newEndpoint(addedPort)}
		return c.latency(add, func() { c.send(add) })
	})
	times = slices.Insert(times, floor, 0)
	row("A new service with its route", times...)
	b.atMost("A new service, to a bare check and reload", ratio(times[lbctl], times[reload]), 1.2, "x")
}
