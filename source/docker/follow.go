package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

const (
	// requestTimeout bounds each request to the engine.
	requestTimeout = 10 * time.Second
	// reportDelay is how long a report waits for the other containers that are being inspected.
	reportDelay    = 250 * time.Millisecond
	maxInspections = 16
)

// A follower is one connection's view of the engine. One goroutine owns it.
type follower struct {
	Options
	containers map[string]*tracked
	// own is the container that lbctl runs in. It has not been seen if there is none.
	own      *tracked
	removed  []removal
	checks   ownChecks
	projects *projects
	// began is when the connection was made, by the engine's clock.
	began time.Time
	// inspections and lists bring the answers of requests, which run in the background so that none holds up another.
	inspections chan inspection
	lists       chan listing
	slots       chan struct{}
	requests    sync.WaitGroup
	// due is when to report. It is put off while inspections are under way, until latest.
	due, latest time.Time
	cause       string
	// changed has what the next report must cover, and notes has those of the last.
	changed scope
	notes   []lb.Note
}

type inspection struct {
	id     string
	result container.InspectResponse
	err    error
}

type listing struct {
	items []container.Summary
	err   error
}

// follow subscribes, and only then lists. The engine's clock said began just before.
func follow(
	ctx context.Context, o Options, own *container.InspectResponse, sink lb.Sink, memory *roster.Memory, began time.Time,
) error {
	f := &follower{
		Options:     o,
		containers:  map[string]*tracked{},
		projects:    newProjects(sink.Services()),
		began:       began,
		inspections: make(chan inspection),
		lists:       make(chan listing),
		slots:       make(chan struct{}, maxInspections),
	}
	f.own = &tracked{}
	if own != nil {
		f.own = f.track(own.ID)
		f.own.seen = own
		f.own.readLabels(own.Name, own.Config.Labels, o)
	}
	defer f.requests.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	f.checks = ownChecks{running: map[checkKey]*ownCheck{}, verdicts: make(chan verdict)}
	f.checks.spawn = func(run func(context.Context)) context.CancelFunc {
		ctx, stop := context.WithCancel(ctx)
		f.requests.Go(func() { run(ctx) })
		return stop
	}

	// A filter by label would drop the network events, which carry none.
	filters := client.Filters{}.Add("type", "container", "network")
	// Only the engine's past events tell of a container that is already stopping.
	since := began.Add(-endlessStopTimeout).Format(time.RFC3339Nano)
	stream := o.Client.Events(ctx, client.EventsListOptions{Since: since, Filters: filters})
	resync := time.After(0)
	listed := false
	for {
		var report <-chan time.Time
		if when := f.nextReport(); listed && !when.IsZero() {
			report = time.After(time.Until(when))
		}
		select {
		case <-ctx.Done():
			return nil
		case err := <-stream.Err:
			return fmt.Errorf("follow Docker's events: %w", err)
		case event := <-stream.Messages:
			f.handleEvent(ctx, event)
		case <-resync:
			f.list(ctx)
		case l := <-f.lists:
			if l.err != nil {
				return fmt.Errorf("list Docker's containers: %w", l.err)
			}
			f.handleList(ctx, l.items)
			resync = time.After(o.Resync)
			listed = true
		case l := <-f.inspections:
			f.handleInspection(ctx, l)
		case v := <-f.checks.verdicts:
			f.handleVerdict(v)
		case <-report:
			if err := f.report(ctx, sink, memory); err != nil {
				return err
			}
		}
	}
}

func (f *follower) handleEvent(ctx context.Context, event events.Message) {
	id := event.Actor.ID
	action := string(event.Action)
	if event.Type == events.NetworkEventType {
		id = event.Actor.Attributes["container"]
	}
	if id == "" || strings.HasPrefix(action, "exec_") { // each health probe is three of those
		return
	}
	age := max(f.began.Sub(time.Unix(0, event.TimeNano)), 0)
	if age > 0 && event.Action != events.ActionKill { // the first list shows what came of any other
		return
	}
	c := f.track(id)
	f.changed.take(c)
	f.cause = "docker: " + action
	if c.handleEvent(event, time.Now().Add(-age)) || f.noteSuccession(event) {
		// It is leaving rotation, so the report must not wait for any inspection.
		f.due = time.Now()
		f.latest = time.Now()
	}
	f.inspect(ctx, id)
}

// noteSuccession reports whether an event tells that Compose is about to replace a container.
func (f *follower) noteSuccession(event events.Message) bool {
	if start, ok := predecessor(event); ok {
		for id, c := range f.containers {
			if strings.HasPrefix(id, start) {
				c.succeeded = time.Now()
				f.changed.take(c)
				return true
			}
		}
	}
	return false
}

func (f *follower) handleVerdict(v verdict) {
	if f.checks.note(v) {
		f.changed.services.Add(v.service)
		f.scheduleReport()
	}
}

func (f *follower) track(id string) *tracked {
	if f.containers[id] == nil {
		f.containers[id] = &tracked{signals: map[string]signalTime{}}
	}
	return f.containers[id]
}

func (f *follower) list(ctx context.Context) {
	f.requests.Go(func() {
		requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result, err := f.Client.ContainerList(requestCtx, client.ContainerListOptions{All: true})
		select {
		case f.lists <- listing{items: result.Items, err: err}:
		case <-ctx.Done():
		}
	})
}

// handleList inspects all that may be ours, since a list shows neither health nor a restart.
// One that the list lacks may be newer than the list, so that is inspected too.
func (f *follower) handleList(ctx context.Context, items []container.Summary) {
	foreign := map[string]bool{}
	for _, item := range items {
		c := f.track(item.ID)
		if !c.read && len(item.Names) > 0 {
			c.readLabels(item.Names[0], item.Labels, f.Options)
		}
		foreign[item.ID] = c.foreign && c != f.own
	}
	for id := range f.containers {
		if !foreign[id] {
			f.inspect(ctx, id)
		}
	}
	f.changed.isWhole = true
	f.scheduleReport()
}

// inspect has at most one inspection of a container under way, so that answers cannot cross.
func (f *follower) inspect(ctx context.Context, id string) {
	c := f.containers[id]
	c.stale = c.inspecting
	if c.inspecting {
		return
	}
	c.inspecting = true
	c.inspectBegan = time.Now()
	f.requests.Go(func() {
		f.slots <- struct{}{}
		requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result, err := f.Client.ContainerInspect(requestCtx, id, client.ContainerInspectOptions{})
		<-f.slots
		select {
		case f.inspections <- inspection{id: id, result: result.Container, err: err}:
		case <-ctx.Done():
		}
	})
}

// handleInspection takes only a 404 for gone. After any other error, the container is as it was last seen.
func (f *follower) handleInspection(ctx context.Context, l inspection) {
	f.scheduleReport()
	c := f.containers[l.id]
	f.changed.take(c)
	defer f.changed.take(c)                             // it may have another name by then
	f.changed.isWhole = f.changed.isWhole || c == f.own // its networks decide every address
	if errdefs.IsNotFound(l.err) {
		f.removed = append(f.removed, c.remove()...)
		delete(f.containers, l.id)
		return
	}
	if l.err == nil && !isComplete(l.result) {
		l.err = errors.New("a part of the answer is missing")
	}
	c.inspecting = false
	c.err = l.err
	if l.err == nil {
		c.readLabels(l.result.Name, l.result.Config.Labels, f.Options)
		c.seen = &l.result
	}
	if l.err == nil && !c.foreign && l.result.HostConfig.NetworkMode.IsContainer() {
		id := l.result.HostConfig.NetworkMode.ConnectedContainer()
		c.lender = f.track(id)
		f.inspect(ctx, id)
	}
	if c.stale {
		f.inspect(ctx, l.id)
	} else if l.err == nil {
		c.halted = ""
	}
}

func isComplete(c container.InspectResponse) bool {
	return c.State != nil && c.Config != nil && c.HostConfig != nil && c.NetworkSettings != nil
}
