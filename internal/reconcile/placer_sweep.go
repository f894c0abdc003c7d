package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

const (
	// sweepGrace is how long a backend outlasts its last route, for the requests that have just looked that up.
	sweepGrace = 50 * time.Millisecond
	// One that is still in use is looked at less often as it ages, but at least this often.
	longestSweepPause = 10 * time.Second
)

// vacate takes the services that are leaving out of have, once no route leads to them.
func (p *placer) vacate() {
	m := p.models
	if len(m.leaving) == 0 {
		return
	}
	var routed set.Set[string]
	for id := range m.dirtyRoutes {
		for _, name := range rules.BackendsOf(m.running.routes[id]) {
			routed.Add(name)
		}
	}
	for name := range m.leaving {
		if !routed.Has(name) {
			delete(m.running.backends, name)
			m.vacated[name] = time.Now()
			m.compare(name)
			p.nextSweep = time.Time{}
		}
	}
}

// sweepIfDue sweeps the backends that were vacated long enough ago.
func (p *placer) sweepIfDue(ctx context.Context) {
	m := p.models
	if len(m.vacated) == 0 || m.foreignReason != "" || !p.alarm.due(p.nextSweep) {
		return
	}
	var names []string
	youngest := longestSweepPause
	for name, since := range m.vacated {
		youngest = min(youngest, time.Since(since))
		if time.Since(since) >= sweepGrace {
			names = append(names, name)
		}
	}
	p.sweep(ctx, names)
	p.nextSweep = p.alarm.after(max(youngest, sweepGrace))
}

// placeAfterSweep makes what room it can, with no grace, and leaves the services that still have none to a reload.
// It sweeps twice if it must, since a server cannot be deleted in the moment that HAProxy takes to close its idle connections.
func (p *placer) placeAfterSweep(ctx context.Context) {
	m := p.models
	p.sweep(ctx, slices.Collect(maps.Keys(m.vacated)))
	p.place(ctx, false)
	if len(m.arriving) > 0 && len(m.vacated) > 0 {
		wake.Pause(ctx, sweepGrace)
		p.sweep(ctx, slices.Collect(maps.Keys(m.vacated)))
	}
	p.place(ctx, true)
}

// sweep empties backends, and gives up those that are then idle. Requests in flight run on, and so do those in a queue.
func (p *placer) sweep(ctx context.Context, names []string) {
	if len(names) == 0 || !p.isSure(ctx) {
		return
	}
	slices.Sort(names)
	query := haproxy.Query{Backends: names, Stats: names}
	live, err := p.haproxy.Send(ctx, nil, query)
	if commands := emptyingCommands(names, live); err == nil && len(commands) > 0 {
		live, err = p.haproxy.Send(ctx, commands, query)
	}
	if err != nil {
		return
	}

	var commands []render.Command
	for _, name := range names {
		if len(live.Servers[name]) == 0 && live.Stats[name].Open == 0 {
			commands = append(commands, p.haproxy.Vacate(name, p.models.inventory)...)
			p.models.noteSwept(name)
		}
	}
	_, err = p.haproxy.Send(ctx, commands, haproxy.Query{})
	p.noteExchange(err)
}

// emptyingCommands removes the servers of the backends in which no request is waiting for one.
func emptyingCommands(names []string, live haproxy.Live) []render.Command {
	var from, to render.Config
	for _, name := range names {
		queued := live.Stats[name].Queued
		for _, s := range live.Stats[name].Servers {
			queued += s.Queued
		}
		if queued == 0 {
			empty := render.Backend{Name: name, Pool: render.Pool{Mode: render.TCP}}
			to.Backends = append(to.Backends, empty)
			empty.Servers = live.Servers[name]
			from.Backends = append(from.Backends, empty)
		}
	}
	plan, _ := render.Diff(from, to) // a name that is not valid cannot be ours
	return plan.Commands
}
