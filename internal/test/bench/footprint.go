package main

import (
	"fmt"
	"time"
)

// A footprint is what lbctl costs at one size.
type footprint struct {
	start, bareStart time.Duration
	resident, peak   float64 // MiB
	idle             float64 // percent of a core
}

func (b *bench) footprint() {
	header("Endpoints", "Cold start", "Bare HAProxy's", "Resident memory", "At its peak", "Idle CPU")
	small := b.footprintAt(10_000, 5)
	large := b.footprintAt(100_000, 3)
	b.atMost("Resident memory at 10000", small.resident, 80, " MiB")
	b.atMost("Idle CPU at 10000, audit on", small.idle, 2, "%")
	b.atMost("Cold start at 10000, to bare HAProxy's", ratio(small.start, small.bareStart), 3, "x")
	b.atMost("Cold start at 100000, to 10000", ratio(large.start, small.start), 12, "x")
	b.atMost("Resident memory at 100000, to 10000", large.resident/small.resident, 12, "x")
}

func (b *bench) footprintAt(endpoints, starts int) (f footprint) {
	var ours, bare []time.Duration
	last := endpoints/perService - 1
	for i := range starts {
		func() {
			c := b.startFloor(endpoints)
			defer c.stop()
			bare = append(bare, c.awaitService(last))
		}()
		func() {
			c := b.startLbctl(endpoints)
			defer c.stop()
			ours = append(ours, c.awaitService(last))
			if i < starts-1 {
				return
			}
			add := change{service: last, endpoint: newEndpoint(addedPort)}
			c.latency(add, func() { c.send(add) })
			time.Sleep(5 * time.Second)
			const span = 20 * time.Second
			before := c.cpu()
			time.Sleep(span)
			f.idle = 100 * ratio(c.cpu()-before, span)
			f.resident = c.procField("VmRSS") / 1024
			f.peak = c.procField("VmHWM") / 1024
		}()
	}
	f.start = median(ours)
	f.bareStart = median(bare)
	fmt.Printf("| %d | %s | %s | %.0f MiB | %.0f MiB | %.1f%% |\n",
		endpoints, ms(f.start), ms(f.bareStart), f.resident, f.peak, f.idle)
	return f
}
