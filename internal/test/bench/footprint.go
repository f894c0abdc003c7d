package main

import (
	"fmt"
	"time"
)

// A footprint is what lbctl and its HAProxy cost with one workload.
type footprint struct {
	start, bareStart time.Duration
	lbctl, haproxy   usage
}

type usage struct {
	resident, peak float64 // MiB
	idle           float64 // percent of a core
}

func (b *bench) footprint() {
	header("Endpoints", "Cold start", "Bare HAProxy's",
		"lbctl's memory", "At its peak", "lbctl's idle CPU", "HAProxy's memory", "HAProxy's idle CPU")
	small := b.footprintOf(workload{endpoints: 10_000}, 5)
	large := b.footprintOf(workload{endpoints: 100_000}, 3)
	b.footprintOf(workload{endpoints: 10_000, checked: true}, 3)
	b.footprintOf(workload{endpoints: 10_000, secure: true}, 3)

	b.atMost("Resident memory at 10000", small.lbctl.resident, 50, " MiB")
	b.atMost("Peak memory at 10000", small.lbctl.peak, 70, " MiB")
	b.atMost("Resident memory at 100000", large.lbctl.resident, 160, " MiB")
	b.atMost("Peak memory at 100000", large.lbctl.peak, 260, " MiB")
	b.atMost("Idle CPU at 10000, audit on", small.lbctl.idle, 1, "%")
	b.atMost("Idle CPU at 100000, audit on", large.lbctl.idle, 8, "%")
	b.atMost("Cold start at 10000, to bare HAProxy's", ratio(small.start, small.bareStart), 2, "x")
	b.atMost("Cold start at 100000, to bare HAProxy's", ratio(large.start, large.bareStart), 2, "x")
	b.atMost("Cold start at 100000, to 10000", ratio(large.start, small.start), 12, "x")
}

func (b *bench) footprintOf(w workload, starts int) (f footprint) {
	last := w.services() - 1
	bare := func(int) time.Duration {
		c := b.startFloor(w)
		defer c.stop()
		return c.awaitService(last)
	}
	ours := func(round int) time.Duration {
		c := b.startLbctl(w)
		defer c.stop()
		took := c.awaitService(last)
		if round == starts-1 {
			c.add(last)
			f.lbctl, f.haproxy = b.atRest(c.process)
		}
		return took
	}
	times := inTurn(starts, bare, ours)
	f.bareStart = times[0]
	f.start = times[1]
	fmt.Printf("| %s | %s | %s | %.0f MiB | %.0f MiB | %.1f%% | %.0f MiB | %.1f%% |\n", w, ms(f.start), ms(f.bareStart),
		f.lbctl.resident, f.lbctl.peak, f.lbctl.idle, f.haproxy.resident, f.haproxy.idle)
	return f
}

// atRest measures an lbctl and its HAProxy while nothing changes and no request comes.
func (b *bench) atRest(p *process) (lbctl, haproxy usage) {
	const span = 20 * time.Second
	time.Sleep(5 * time.Second)
	since := func(list pids) func() usage {
		before := list.cpu()
		return func() usage {
			return usage{resident: list.memory("VmRSS"), peak: list.memory("VmHWM"), idle: 100 * ratio(list.cpu()-before, span)}
		}
	}
	ofLbctl := since(p.pids())
	ofHAProxy := since(b.haproxyOf(p))
	time.Sleep(span)
	return ofLbctl(), ofHAProxy()
}
