package docker

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"golang.org/x/sys/unix"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// A tracked is what is known of one container.
type tracked struct {
	name string
	// foreign is whether it has no label of ours.
	foreign bool
	// seen is the last good inspection of it, and err is why there is no later one.
	seen *container.InspectResponse
	err  error
	// inspecting is whether an inspection has been under way since inspectBegan, and stale whether another must follow.
	inspecting, stale bool
	inspectBegan      time.Time
	// stopping is the run that got its stop signal. If that still runs at stopBy, it has survived.
	stopping string
	stopBy   time.Time
	// halted is the run that an event said was paused or dead, until a later inspection says more.
	// The engine can be stuck on such a container, and not answer for it.
	halted string
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

func (c *tracked) created() time.Time { return parseTime(c.seen.Created) }

// runningRank sorts first a container that has a process, or is about to have one again.
func (c *tracked) runningRank() int {
	if c.seen.State.Running {
		return 0
	}
	return 1
}

// handleEvent notes what an event says of the present run, and reports whether that takes it out of rotation.
func (c *tracked) handleEvent(event events.Message) bool {
	if c.seen == nil || time.Unix(0, event.TimeNano).Before(parseTime(c.seen.State.StartedAt)) {
		return false
	}
	if event.Action == events.ActionPause || event.Action == events.ActionDie {
		c.halted = c.seen.State.StartedAt
		return true
	}
	if !c.isStopSignal(event) {
		return false
	}
	timeout := 10
	if t := c.seen.Config.StopTimeout; t != nil && *t >= 0 {
		timeout = *t
	}
	c.stopping = c.seen.State.StartedAt
	c.stopBy = time.Now().Add(time.Duration(timeout+1) * time.Second)
	return true
}

func (c *tracked) isStopSignal(event events.Message) bool {
	if event.Action != events.ActionKill {
		return false
	}
	if _, masked := c.seen.Config.Labels["signal"]; masked { // labels overwrite the event's own attributes
		return false
	}
	signal := stopSignal(c.seen.Config.StopSignal)
	return event.Actor.Attributes["signal"] == strconv.Itoa(int(signal))
}

func stopSignal(name string) syscall.Signal {
	name = strings.TrimPrefix(strings.ToUpper(cmp.Or(name, "TERM")), "SIG")
	const firstRealTime = 34
	if n, err := strconv.Atoi(name); err == nil {
		return syscall.Signal(n)
	}
	if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		n, _ := strconv.Atoi(offset)
		return syscall.Signal(firstRealTime + n)
	}
	return unix.SignalNum("SIG" + name)
}

// phase goes by Status, since Running is also true while it is paused or waits to be restarted.
func (c *tracked) phase() (lb.Phase, string) {
	state := c.seen.State
	switch {
	case state.Status == container.StateExited:
		return lb.PhaseStopped, fmt.Sprintf("the container exited with code %d", state.ExitCode)
	case state.Status != container.StateRunning:
		return lb.PhaseStopped, "the container is " + string(state.Status)
	case c.halted == state.StartedAt:
		return lb.PhaseStopped, "the container has exited or been paused"
	case !c.stopBy.IsZero() && c.stopping == state.StartedAt:
		return lb.PhaseDraining, "the container got its stop signal"
	case state.Health != nil && (state.Health.Status == container.Starting || state.Health.Status == container.Unhealthy):
		return lb.PhaseUnready, "the container's health is " + string(state.Health.Status)
	default:
		return lb.PhaseRunning, ""
	}
}

// addTo adds the container to a roster. One that has exited gives only what no
// other has, so that its routes and rules stay until its successor's replace them.
func (c *tracked) addTo(r *roster.Roster, o Options) {
	set, ok := r.Read(c.name, c.seen.Config.Labels)
	if !ok {
		return
	}
	part := set.Service
	phase, reason := c.phase()
	address, err := o.locate(c.seen, set)
	if err != nil && phase != lb.PhaseStopped {
		r.Fault(part.Name, c.name, err)
		phase = lb.PhaseStopped
		reason = err.Error()
	} else if phase == lb.PhaseStopped {
		r.Pass(part.Name, c.name, reason)
	}
	if err != nil { // Docker forgets the address of a container that exits, and the store does not
		address = ""
	}
	part.Endpoints = []lb.Endpoint{set.Endpoint(lb.Endpoint{
		ID:      c.name,
		Address: address,
		Node:    o.Node,
		Run:     c.seen.State.StartedAt,
		Phase:   phase,
		Reason:  reason,
	})}
	if c.seen.State.Running {
		r.Add("the container "+c.name, part)
	} else {
		r.AddSpare("the container "+c.name, part)
	}
}
