package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

// runController runs one in this process, until the function that it returns is called.
func (b *bench) runController(c lb.Config) (*lb.Controller, func()) {
	controller := must(lb.New(c))
	ctx, cancel := context.WithCancel(b.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = controller.Run(ctx) }) // the wait has its error
	check(controller.Wait(ctx, 0))
	return controller, func() {
		cancel()
		running.Wait()
	}
}

func (b *bench) controllerOfServices(size int) ([]operation, func()) {
	p := b.newProcess()
	b.ruledConfig(p, size)
	settings := must(config.Load(p.path("lbctl.yaml"))).Config
	c, stop := b.runController(settings)

	ctx, service, sink := b.ctx, longName(1), c.Owner("one")
	live := func(revision lb.Revision, err error) { check(c.Wait(ctx, must(revision, err))) }
	added := func(round int) lb.Selector { return lb.Selector{Service: service, ID: fmt.Sprint("n", round)} }
	snapshot := func(round int) lb.Snapshot {
		return must(config.ParseServices("one", []byte("services:\n"+ruledService(size+1, fmt.Sprint("v", round)))))
	}
	call := func(name string, do func(round int)) operation { return operation{title: "`" + name + "`", do: do} }
	return []operation{
		call("ApplyContext", func(round int) {
			live(c.ApplyContext(ctx, lb.Event{Type: lb.Add, Service: service, ID: added(round).ID, Address: firstEndpoint}))
		}),
		call("WaitServing", func(round int) { check(c.WaitServing(ctx, added(round))) }),
		call("Drain", func(round int) { must(c.Drain(ctx, added(round), lb.DrainOptions{})) }),
		changing(call("Sink.ReplaceContext", func(round int) { live(sink.ReplaceContext(ctx, snapshot(round))) })),
		call("Sink.ReplaceEndpointsContext", func(round int) {
			endpoints := []lb.Endpoint{{ID: added(round).ID, Address: firstEndpoint}}
			live(sink.ReplaceEndpointsContext(ctx, longName(size+1), endpoints))
		}),
		call("Sink.PreviewContext", func(round int) { must(sink.PreviewContext(ctx, snapshot(round))) }),
		call("Sink.Rejected", func(int) { sink.Rejected() }),
		call("Sink.Services", func(int) { sink.Services() }),
		call("StatusOf", func(int) { c.StatusOf(service) }),
		call("Endpoints", func(int) { must(c.Endpoints(lb.Selector{Service: service})) }),
		call("Explain", func(int) { must(c.Explain(ctx, service)) }),
		call("ExplainRequest", func(int) { must(c.ExplainRequest(ctx, lb.Request{URL: "https://" + host(1) + "/admin"})) }),
		call("Stats", func(int) { c.Stats() }),
		whole(call("History", func(int) { c.History() })),
		whole(call("Status", func(int) { c.Status() })),
		whole(call("Routes", func(int) { c.Routes() })),
		whole(call("Usage", func(int) { must(c.Usage(ctx)) })),
		whole(call("PreviewContext", func(int) { must(c.PreviewContext(ctx, settings)) })),
		whole(call("ConfigureContext", func(round int) {
			settings.Services[0].ResponseHeaders = map[string]string{versionHeader: fmt.Sprint("w", round)}
			live(c.ConfigureContext(ctx, settings))
		})),
	}, stop
}
