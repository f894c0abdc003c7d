package docker

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// A tracked is what is known of one container.
type tracked struct {
	name string
	// foreign is whether it has no label of ours, or is not for this source. In that case passedOver says why.
	foreign    bool
	passedOver string
	// seen is the last good inspection of it, and err is why there is no later one.
	seen *container.InspectResponse
	err  error
	// inspecting is whether an inspection has been under way since inspectBegan, and stale whether another must follow.
	inspecting, stale bool
	inspectBegan      time.Time
	// signals has the last time of each signal, by its number. Which of them stops it, only an inspection tells.
	signals map[string]signalTime
	// succeeded is when Compose created a container to take its place.
	succeeded time.Time
	// stopBy is when it will have survived its stop signal. It is zero unless it is stopping.
	stopBy time.Time
	// halted is the run that an event said was paused or dead, until a later inspection says more.
	// The engine can be stuck on such a container, and not answer for it.
	halted string
	// lender is the container whose network it shares, if it does.
	lender *tracked
	// sole is the network that was the only choice for the run soleRun.
	sole, soleRun string
	// declared has the services of its own labels, which never change. services is what it last gave a roster.
	declared, services []lb.Service
	// project is its Compose project, and leftOut holds the services whose names another has.
	project string
	leftOut set.Set[string]
	// hasPassed is whether it has been fit for traffic, as the next release of an older container.
	hasPassed bool
	// labels has a name for its service, though it may not give one.
	labels map[string]string
	// read is whether its name and labels are known.
	read bool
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

// isOneOff reports whether "docker compose run" made a container. That has its service's labels, but runs some other command.
func isOneOff(given map[string]string) bool {
	return strings.EqualFold(given["com.docker.compose.oneoff"], "true")
}

// readLabels takes a container's name and labels from a list or an inspection.
func (c *tracked) readLabels(name string, given map[string]string, o Options) {
	if name = strings.TrimPrefix(name, "/"); c.read && name == c.name {
		return
	}
	c.name = name
	c.read = true
	c.foreign = !labels.Any(given)
	if !c.foreign {
		c.passedOver = o.passesOver(given)
		c.foreign = c.passedOver != ""
	}
	c.labels = labels.Named(given, name)
	if !c.foreign && !isOneOff(given) {
		c.declared = declaredBy(c.labels)
		c.project = given[labels.ComposeProject]
	}
}

// handleEvent notes an event that happened at a time of our clock, and reports whether it takes the present run out of rotation.
func (c *tracked) handleEvent(event events.Message, at time.Time) bool {
	sent := time.Unix(0, event.TimeNano)
	if event.Action == events.ActionKill {
		c.signals[event.Actor.Attributes["signal"]] = signalTime{engine: sent, local: at}
	}
	if c.seen == nil || sent.Before(parseTime(c.seen.State.StartedAt)) {
		return false
	}
	if event.Action == events.ActionPause || event.Action == events.ActionDie {
		c.halted = c.seen.State.StartedAt
		return true
	}
	signalled, ok := c.stopSignalled()
	return ok && signalled.Equal(at)
}

// phase goes by Status, since Running is also true while it is paused or waits to be restarted.
func (c *tracked) phase(stopWait time.Duration) (lb.Phase, string) {
	state := c.seen.State
	_, signalled := c.stopSignalled()
	switch {
	case state.Status == container.StateExited:
		return lb.PhaseStopped, fmt.Sprintf("the container exited with code %d", state.ExitCode)
	case state.Status != container.StateRunning:
		return lb.PhaseStopped, "the container is " + string(state.Status)
	case c.halted == state.StartedAt:
		return lb.PhaseStopped, "the container has exited or been paused"
	case !c.stopBy.IsZero() && !signalled:
		return lb.PhaseDraining, "Compose is about to replace the container"
	case !c.stopBy.IsZero():
		return lb.PhaseDraining, "the container got its stop signal, and comes back if it outlives that by " + stopWait.String()
	case state.Health != nil && (state.Health.Status == container.Starting || state.Health.Status == container.Unhealthy):
		return lb.PhaseUnready, "the container's health is " + string(state.Health.Status)
	default:
		return lb.PhaseRunning, ""
	}
}

// networked returns the inspection that shows its networks, or nil.
func (c *tracked) networked() *container.InspectResponse {
	if c.lender != nil {
		return c.lender.seen
	}
	return c.seen
}

func (c *tracked) noteSoleNetwork(l locator) {
	if seen := c.networked(); seen != nil && c.seen.State.Running {
		if name, err := l.networkOf(seen, ""); err == nil {
			c.sole, c.soleRun = name, c.seen.State.StartedAt
		}
	}
}

// addTo adds the container to a roster. One that has exited gives only what no
// other has, so that its routes and rules stay until its successor's replace them.
func (c *tracked) addTo(r *roster.Roster, l locator, checks *ownChecks, projects *projects) {
	if isOneOff(c.seen.Config.Labels) {
		set, _ := labels.Parse(c.labels) // its service's containers report any fault
		r.Pass(set.Service.Name, c.name, `it is a one-off, from "docker compose run"`)
		return
	}
	c.noteSoleNetwork(l)
	all, _ := r.Read(c.name, c.labels)
	if name, label := unguarded(all, c.labels); label != "" && c.seen.State.Running {
		const format = "it has Traefik's %.200s, which lbctl does not enforce, and no restriction of lbctl's: " +
			`carry that over, as "lbctl migrate" shows, or delete the label`
		r.Fault(name, c.name, fmt.Errorf(format, label))
	}
	var stopWait time.Duration
	for _, set := range all.All() {
		stopWait = max(stopWait, c.stopWait(set.Service.RejoinAfter))
	}
	c.timeStop(stopWait)
	c.services = nil
	for _, set := range all.All() {
		if name := set.Service.Name; c.leftOut.Has(name) {
			note := lb.Note{Service: name, ID: c.name, Message: projects.refusal(name).Error(), Fault: c.seen.State.Running}
			r.Notes = append(r.Notes, note)
			continue
		}
		c.services = append(c.services, set.Service)
		part := c.part(r, l, set, stopWait)
		switch who := "the container " + c.name; {
		case !c.seen.State.Running:
			r.AddSpare(who, part)
		case checks.tightens(c, part.Name):
			part = checks.judge(c, part)
			c.hasPassed = c.hasPassed || part.Endpoints[0].Phase == lb.PhaseRunning
			r.AddNext(who, part, c.hasPassed)
		default:
			r.AddInstance(who, checks.judge(c, part))
		}
	}
}

// part returns one of a container's services, with the container as its endpoint. It notes in a roster what keeps that out.
func (c *tracked) part(r *roster.Roster, l locator, set labels.Set, stopWait time.Duration) lb.Service {
	part := set.Service
	phase, reason := c.phase(stopWait)
	at, err := l.locate(c, set)
	if errors.Is(err, errManyNetworks) && c.soleRun == c.seen.State.StartedAt {
		r.Fault(part.Name, c.name, fmt.Errorf("%w; until it or lbctl restarts, it stays on %s", err, c.sole))
		set.Network = c.sole
		at, err = l.locate(c, set)
	}
	switch {
	case err != nil && phase != lb.PhaseStopped:
		r.Fault(part.Name, c.name, err)
		phase = lb.PhaseStopped
		reason = err.Error()
	case phase == lb.PhaseStopped:
		r.Pass(part.Name, c.name, reason)
	case l.lacks(at.network): // it may be routed all the same, or HAProxy may be elsewhere
		r.Notes = append(r.Notes, lb.Note{Service: part.Name, ID: c.name, Cure: l.howToJoin(at.network)})
	default:
		if cure := doubtPort(c.seen, set.Port); cure != "" {
			r.Notes = append(r.Notes, lb.Note{Service: part.Name, ID: c.name, Cure: cure})
		}
	}
	part.Endpoints = []lb.Endpoint{set.Endpoint(lb.Endpoint{
		ID:         c.name,
		Address:    at.address, // Docker forgets that of a container that exits, and the store does not
		Node:       l.Node,
		Run:        c.seen.State.StartedAt,
		Phase:      phase,
		Reason:     reason,
		Remembered: c.err != nil,
	})}
	return part
}
