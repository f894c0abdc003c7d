package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

func (f *follower) scheduleReport() {
	if f.due.IsZero() {
		f.due = time.Now()
		f.latest = time.Now().Add(reportDelay)
	}
}

// nextReport also covers the containers that outlive their stop signals, and the removed.
// It is zero if there is nothing to report.
func (f *follower) nextReport() time.Time {
	when := f.due
	for _, c := range f.containers {
		if !when.IsZero() && c.inspecting && time.Since(c.inspectBegan) < reportDelay {
			when = f.latest
		}
	}
	for _, c := range f.containers {
		if !c.stopBy.IsZero() && (when.IsZero() || c.stopBy.Before(when)) {
			when = c.stopBy
		}
	}
	for _, r := range f.removed {
		if when.IsZero() || r.until.Before(when) {
			when = r.until
		}
	}
	return when
}

func (f *follower) report(ctx context.Context, sink lb.Sink, memory *roster.Memory) error {
	cause := cmp.Or(f.cause, "docker: a look at the containers")
	f.due = time.Time{}
	f.latest = time.Time{}
	f.cause = ""
	f.changed.isWhole = f.changed.isWhole || lb.NeedsWhole(sink)
	r, covered := f.gather(memory)
	if covered.isWhole {
		return r.Send(ctx, sink, cause)
	}
	return r.SendWithin(ctx, sink, cause, covered.services)
}

// gather returns a roster for what has changed since the last one, with the notes of all, and what it covers.
func (f *follower) gather(memory *roster.Memory) (*roster.Roster, scope) {
	f.noteTimers()
	incomplete := f.whyIncomplete()
	s := f.changed
	s.isWhole = s.isWhole || incomplete != nil
	f.changed = scope{isWhole: incomplete != nil} // only a whole report says that it is complete again

	containers := s.close(f.containers)
	r := memory.Fill(func(r *roster.Roster) {
		r.Carry(s.hasContainer)
		f.addTo(r, containers, s)
	})
	r.Incomplete = incomplete
	f.notes = slices.Concat(slices.DeleteFunc(f.notes, s.hasNote), r.Notes)
	r.Notes = f.notes
	return r, s
}

// noteTimers counts as changed the containers that have outlived their stop signals, and the removed whose time is up.
func (f *follower) noteTimers() {
	now := time.Now()
	for _, c := range f.containers {
		if !c.stopBy.IsZero() && !c.stopBy.After(now) {
			c.stopBy = time.Time{}
			f.changed.take(c)
		}
	}
	isOver := func(gone removal) bool { return !gone.until.After(now) }
	for _, gone := range f.removed {
		if isOver(gone) {
			f.changed.services.Add(gone.service.Name)
		}
	}
	f.removed = slices.DeleteFunc(f.removed, isOver)
}

func (f *follower) whyIncomplete() (err error) {
	for _, c := range f.containers {
		switch {
		case c.foreign:
		case c.err != nil:
			err = errors.Join(err, fmt.Errorf("inspect the container %s: %w", c.name, c.err))
		case c.seen == nil && c.name != "":
			err = errors.Join(err, fmt.Errorf("the container %s has not been inspected yet", c.name))
		}
	}
	return err
}

// addTo adds the containers of a scope to a roster.
// It lets the oldest running container decide its service's settings, and a name go to the newest that has it.
func (f *follower) addTo(r *roster.Roster, containers []*tracked, s scope) {
	holders := map[string]*tracked{}
	var unseen []*tracked
	for _, c := range containers {
		switch holder := holders[c.name]; {
		case c.passedOver != "":
			r.Pass(c.labels[labels.Prefix+"service"], c.name, c.passedOver)
		case c.foreign:
			r.Read(c.name, nil)
		case c.seen == nil:
			unseen = append(unseen, c)
		case holder == nil || c.created().After(holder.created()):
			holders[c.name] = c
		}
	}
	seen := slices.SortedFunc(maps.Values(holders), func(a, b *tracked) int {
		return cmp.Or(
			cmp.Compare(a.runningRank(), b.runningRank()),
			a.created().Compare(b.created()),
			cmp.Compare(a.name, b.name),
		)
	})
	removed := slices.DeleteFunc(slices.Clone(f.removed), func(gone removal) bool { return !s.hasService(gone.service.Name) })
	f.projects.decide(slices.Concat(seen, unseen), removed, s)
	f.checks.compare(seen)
	for _, c := range seen {
		c.addTo(r, locator{Options: f.Options, own: f.own.seen}, &f.checks, f.projects)
	}
	f.checks.sweep(s)
	addRemoved(r, removed)
}
