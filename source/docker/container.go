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

	"github.com/lbctl/lbctl/internal/roster"
	"github.com/lbctl/lbctl/lb"
)

// A tracked is what is known of one container.
type tracked struct {
	name string
	// foreign is whether it has no label of ours.
	foreign bool
	// seen is the last good look at it, and err is why there is no later one.
	seen *container.InspectResponse
	err  error
	// looking is whether a look has been under way since asked, and stale whether another must follow.
	looking, stale bool
	asked          time.Time
	// address is the last that it had. Docker forgets that when it exits.
	address string
	// stopping is the run that got its stop signal. If that still runs at stopBy, it has survived.
	stopping string
	stopBy   time.Time
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

func (c *tracked) created() time.Time { return parseTime(c.seen.Created) }

// idleness is 0 for a container that has a process, or is about to have one again.
func (c *tracked) idleness() int {
	if c.seen.State.Running {
		return 0
	}
	return 1
}

// signalled notes a kill event, and reports whether it is the stop signal of the present run.
func (c *tracked) signalled(event events.Message) bool {
	if c.seen == nil || time.Unix(0, event.TimeNano).Before(parseTime(c.seen.State.StartedAt)) {
		return false
	}
	_, masked := c.seen.Config.Labels["signal"] // labels overwrite the event's own attributes
	if masked || event.Actor.Attributes["signal"] != strconv.Itoa(int(stopSignal(c.seen.Config.StopSignal))) {
		return false
	}
	timeout := 10
	if t := c.seen.Config.StopTimeout; t != nil && *t >= 0 {
		timeout = *t
	}
	c.stopping, c.stopBy = c.seen.State.StartedAt, time.Now().Add(time.Duration(timeout+1)*time.Second)
	return true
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
	switch state := c.seen.State; {
	case state.Status == container.StateExited:
		return lb.PhaseStopped, fmt.Sprintf("the container exited with code %d", state.ExitCode)
	case state.Status != container.StateRunning:
		return lb.PhaseStopped, "the container is " + string(state.Status)
	case !c.stopBy.IsZero() && c.stopping == state.StartedAt:
		return lb.PhaseDraining, "the container got its stop signal"
	case state.Health != nil && (state.Health.Status == container.Starting || state.Health.Status == container.Unhealthy):
		return lb.PhaseUnready, "the container's health is " + string(state.Health.Status)
	default:
		return lb.PhaseRunning, ""
	}
}

// enrol adds the container to a roster. One that has exited defines its service
// only if no other has, so that the route stays and its stale labels do not.
func (c *tracked) enrol(r *roster.Roster, o Options, defined map[string]bool) {
	set, ok := r.Read(c.name, c.seen.Config.Labels)
	if !ok {
		return
	}
	part := set.Service
	if c.idleness() > 0 && defined[part.Name] {
		part = lb.Service{Name: part.Name}
	}
	defined[part.Name] = true

	phase, reason := c.phase()
	address, err := o.locate(c.seen, set)
	if err == nil && (phase != lb.PhaseStopped || c.address == "") {
		c.address = address
	} else if err != nil && phase != lb.PhaseStopped {
		r.Fault(part.Name, c.name, err)
		phase, reason = lb.PhaseStopped, err.Error()
	}
	if c.address != "" {
		part.Endpoints = []lb.Endpoint{set.Endpoint(lb.Endpoint{ID: c.name, Address: c.address, Node: o.Node, Run: c.seen.State.StartedAt, Phase: phase, Reason: reason})}
	} else if c.seen.State.Status != container.StateRunning {
		r.Pass(part.Name, c.name, reason)
	}
	r.Add("the container "+c.name, part)
}
