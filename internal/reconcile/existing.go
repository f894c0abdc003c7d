package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// existingInterval is the time between looks at the user's backends.
const existingInterval = 250 * time.Millisecond

// The existingBackends manages the servers in backends of the user's own config. Those are in no model, since
// we render none of them: it compares what is wanted with HAProxy itself, and keeps the user's state file current.
type existingBackends struct {
	*env
	// dirty has the backends with a change that HAProxy and the state file are not known to have.
	dirty    set.Set[string]
	nextLook time.Time
	// seen has what was last observed of each backend.
	seen map[string]ExistingSeen
	// saved is whether the state file has that.
	saved bool
}

// notice marks the backends that an update touches.
func (t *existingBackends) notice(u Update) {
	for name := range u.State.Existing() {
		if _, touched := u.Backends[name]; touched || u.Frame != nil {
			t.dirty.Add(name)
		}
	}
}

func (t *existingBackends) sync(ctx context.Context) {
	if len(t.dirty) == 0 && !t.alarm.due(t.nextLook) {
		return
	}
	wanted := t.latest.Existing()
	if len(wanted)+len(t.seen) == 0 {
		return
	}
	t.nextLook = t.alarm.after(existingInterval)
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(wanted)), maps.Keys(t.seen)))))
	query := haproxy.Query{Backends: names}
	live, err := t.haproxy.Read(ctx, haproxy.Current, query)
	if err != nil {
		return // connect reports an HAProxy that cannot be reached
	}
	var commands []render.Command
	for _, name := range names {
		commands = append(commands, t.steer(name, live.Servers[name], wanted)...)
	}
	if len(commands) > 0 {
		if live, err = t.haproxy.Send(ctx, commands, query); err != nil {
			return
		}
	}

	stateFile := t.haproxy.Existing(names[0]).StateFile
	t.observeAll(wanted, live)
	if !t.saved && stateFile != "" {
		err := t.haproxy.SaveServers(ctx, stateFile, t.notAsConfigured())
		if t.saved = err == nil; err != nil {
			err = fmt.Errorf("a reload would undo what lbctl has done to the servers of your backends: %w", err)
		}
		t.store.Observe(Problem{Condition: StateFileUnwritable, Err: err})
	}
	t.dirty = nil
	for _, refusal := range live.Refused {
		t.dirty.Add(refusal.Backend)
	}
}

// steer returns the commands for one backend. One that is no longer ours to manage is left as its config has it.
func (t *existingBackends) steer(
	backend string, live []render.Server, wanted map[string][]render.Server,
) (commands []render.Command) {
	config := t.haproxy.Existing(backend)
	servers, managed := wanted[backend]
	for _, is := range live {
		isSlot := slices.Contains(config.Slots, is.Name)
		want, ok := carry.Find(servers, is.Name)
		switch {
		case ok && isSlot:
		case ok:
			want.Address = is.Address
		case isSlot || !managed && slices.Contains(config.Disabled, is.Name):
			want = render.Server{Address: is.Address, Admin: render.Maint}
		case !managed:
			want = render.Server{Address: is.Address}
		default:
			continue // the store has yet to hear of it
		}
		before, known := carry.Find(t.seen[backend].Wanted, is.Name)
		commands = append(commands, haproxy.Steer(backend, is, want, ok && known && before.Generation != want.Generation)...)
	}
	return commands
}

func (t *existingBackends) observeAll(wanted map[string][]render.Server, live haproxy.Live) {
	before := t.seen
	t.seen = map[string]ExistingSeen{}
	for name, servers := range wanted {
		seen := ExistingSeen{Backend: name, Existing: t.haproxy.Existing(name), Wanted: servers, Live: live.Servers[name]}
		if _, loaded := live.Servers[name]; !loaded && seen.Fault == nil {
			seen.Fault = errors.New(`HAProxy has not loaded that backend: run "lbctl reload"`)
		}
		t.seen[name] = seen
		if !reflect.DeepEqual(seen, before[name]) {
			t.store.Observe(seen)
		}
	}
	t.saved = t.saved && reflect.DeepEqual(before, t.seen)
}

// notAsConfigured returns the servers that a reload would not start as they are.
func (t *existingBackends) notAsConfigured() map[string][]string {
	servers := map[string][]string{}
	for backend, seen := range t.seen {
		for _, s := range seen.Live {
			startsOut := slices.Contains(seen.Slots, s.Name) || slices.Contains(seen.Disabled, s.Name)
			if startsOut && s.Admin != render.Maint || !startsOut && (s.Admin != render.Ready || s.Down) {
				servers[backend] = append(servers[backend], s.Name)
			}
		}
	}
	return servers
}
