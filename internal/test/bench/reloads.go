package main

import (
	"syscall"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/lb"
)

// reloads compares a forced reload with a bare one of the same files.
func (b *bench) reloads() {
	header("A forced reload, with endpoints", "The re-add returns", "The reload is done", "CPU time", "A bare reload's")
	b.reloadsOf(workload{endpoints: 100, checked: true, secure: true})
	b.reloadsOf(workload{endpoints: 10_000})
}

func (b *bench) reloadsOf(w workload) {
	p := b.newProcess()
	b.writeConfig(p, w, "keep_running: true")
	defer func() { check(p.master().Stop(true)) }()

	var returned, done, forced, bare []time.Duration
	var ratios []float64
	for range 5 {
		cost := b.forcedReload(p)
		bareCPU := b.bareReload(p, cost.done+time.Second)
		returned = append(returned, cost.returned)
		done = append(done, cost.done)
		forced = append(forced, cost.cpu)
		bare = append(bare, bareCPU)
		ratios = append(ratios, ratio(cost.cpu, bareCPU))
	}
	row(w.String(), median(returned), median(done), median(forced), median(bare))
	if w.secure {
		b.atMost("A forced reload's CPU time with 1,000 certificates, to a bare one's", median(ratios), 1.2, "x")
	}
}

// A reloadCost counts from a re-add. The CPU time is lbctl's and HAProxy's, until a second after the reload.
type reloadCost struct{ returned, done, cpu time.Duration }

// forcedReload runs lbctl for one re-add.
func (b *bench) forcedReload(p *process) (cost reloadCost) {
	b.launch(p, b.lbctl, "run", "-c", p.path("lbctl.yaml"))
	defer p.stop()
	client := p.client()
	defer client.Close()
	b.awaitRecord(client, lb.KindStarted, p.started)
	time.Sleep(2 * time.Second) // let it finish the background work of its start

	before := p.pids().cpu() + b.haproxyOf(p).cpu()
	stop := httpapi.Event{Type: "stop", Service: "s0", ID: "e0"}
	start := httpapi.Event{Type: "start", Service: "s0", ID: "e0"}
	began := time.Now()
	must(client.Send(b.ctx, stop, start))
	cost.returned = time.Since(began)
	cost.done = b.awaitRecord(client, lb.KindReloaded, began).Sub(began)
	time.Sleep(time.Until(began.Add(cost.done + time.Second)))
	cost.cpu = p.pids().cpu() + b.haproxyOf(p).cpu() - before
	return cost
}

// awaitRecord returns the time of a record of a kind that is made after a moment. It asks seldom, since asking has a cost.
func (b *bench) awaitRecord(client *httpapi.Client, kind lb.Kind, after time.Time) (at time.Time) {
	for at.IsZero() {
		check(b.ctx.Err())
		time.Sleep(500 * time.Millisecond)
		_ = client.Events(b.ctx, httpapi.Filter{Service: "s0", Since: after}, func(r lb.Record) { // it may not listen yet
			if r.Kind == kind {
				at = r.Time
			}
		})
	}
	return at
}

// bareReload signals HAProxy, and returns the CPU time that it spends in a span. Asking whether it is done would add to that.
func (b *bench) bareReload(p *process, span time.Duration) time.Duration {
	old := b.haproxyOf(p)
	before := old.cpu()
	check(syscall.Kill(old[0], syscall.SIGUSR2))
	time.Sleep(span)
	return b.haproxyOf(p).cpu() - before
}
