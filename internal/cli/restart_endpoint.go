package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/lb"
)

// A progressFunc prints a line about the endpoint that is being restarted.
type progressFunc func(format string, args ...any)

// restartOne takes one endpoint through a restart, and puts it back if a step fails.
func (r restart) restartOne(ctx context.Context, e lb.EndpointStatus, say progressFunc) (lb.EndpointStatus, error) {
	if err := r.checkNotLast(ctx, e); err != nil {
		return lb.EndpointStatus{}, err
	}

	began := time.Now()
	now, err := r.runSteps(ctx, e, say)
	if err != nil {
		if ctx.Err() != nil {
			err = exit.ErrInterrupted
		}
		return now, errors.Join(err, r.undoDrain(context.WithoutCancel(ctx), e, say))
	}
	say("is serving, after %s", time.Since(began).Round(time.Millisecond))
	return now, nil
}

// checkNotLast refuses to take out the last endpoint that serves, here or on any member of the fleet, unless requests wait.
func (r restart) checkNotLast(ctx context.Context, e lb.EndpointStatus) error {
	if r.force {
		return nil
	}
	if e.State == lb.Starting || e.State == lb.Down { // HAProxy knows first that its check has passed
		traffic, err := r.Traffic(ctx, e.Service)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(traffic, func(t inspect.Traffic) bool { return t.ID == e.ID && t.Owner == e.Owner && t.Up }) {
			e.State = lb.Serving
		}
	}
	status, err := r.Status(ctx, e.Service)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(status.Services, func(s lb.ServiceStatus) bool { return s.Name == e.Service && s.Waits }) {
		return nil
	}
	for _, m := range membersOf(status) {
		if servesOn(m, e) && !hasOtherServing(status, m, e) {
			return fmt.Errorf("it is the last serving endpoint%s, so requests would fail; --force restarts it anyway",
				labelled(" on ", m.Name))
		}
	}
	return nil
}

func servesOn(m fleet.MemberStatus, e lb.EndpointStatus) bool {
	return isServing(e) && !slices.Contains(m.Down, e.Service+"/"+e.ID)
}

// hasOtherServing reports whether e's service has an endpoint at another address that serves on a member.
func hasOtherServing(status httpapi.Status, m fleet.MemberStatus, e lb.EndpointStatus) bool {
	others := status.EndpointsWhere(func(other lb.EndpointStatus) bool {
		return other.Service == e.Service && other.Address != e.Address && servesOn(m, other)
	})
	return len(others) > 0
}

func (r restart) runSteps(ctx context.Context, e lb.EndpointStatus, say progressFunc) (lb.EndpointStatus, error) {
	before, err := r.Endpoints(ctx, lb.Selector{Service: e.Service}, 0)
	if err != nil {
		return lb.EndpointStatus{}, err
	}
	if err := r.drainEndpoint(ctx, e, say); err != nil {
		return lb.EndpointStatus{}, err
	}
	if err := r.execute(ctx, e, say); err != nil {
		return lb.EndpointStatus{}, err
	}
	now, err := r.readd(ctx, e, before)
	if err == nil && now.ID != e.ID {
		say("is replaced by %s", now.ID)
	}
	return now, err
}

func (r restart) drainEndpoint(ctx context.Context, e lb.EndpointStatus, say progressFunc) error {
	ev := r.event(lb.Drain, e)
	ev.Timeout = r.timeout
	ev.Cut = r.cut
	say("draining")
	result, err := r.Drain(ctx, ev, func(progress drain.Result) {
		if progress.Open > 0 {
			say("has %d in flight", progress.Open)
		}
	})
	if err != nil {
		return err
	}
	if result.Outcome == drain.TimedOut && r.cut {
		return nil
	}
	return exit.OfDrain(result, false)
}

// execute runs the command. Meanwhile it repeats the drain, or rejoin_after would end it under a slow one.
func (r restart) execute(ctx context.Context, e lb.EndpointStatus, say progressFunc) error {
	args := slices.Clone(r.command)
	placeholders := strings.NewReplacer("{id}", e.ID, "{address}", e.Address)
	for i := range args {
		args[i] = placeholders.Replace(args[i])
	}
	say("running: %s", strings.Join(args, " "))

	child := exec.CommandContext(ctx, args[0], args[1:]...)
	child.Stdin = r.cmd.InOrStdin()
	child.Stdout = r.cmd.ErrOrStderr()
	child.Stderr = r.cmd.ErrOrStderr()
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = 5 * time.Second
	ended := make(chan error)
	go func() { ended <- child.Run() }()

	for {
		var renew <-chan time.Time
		switch now, err := r.refresh(ctx, e); {
		case err != nil && !errors.Is(err, lb.ErrNotFound): // lbctl may be restarting, and then the drain's time runs on
			renew = time.After(restartPoll)
		case !now.RejoinAt.IsZero():
			renew = time.After(time.Until(now.RejoinAt) / 3)
		}
		select {
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("the command failed: %w", err)
			}
			return nil
		case <-renew:
			if now, _ := r.refresh(ctx, e); now.State == lb.Drained && now.Generation == e.Generation {
				ev := r.event(lb.Drain, e)
				ev.Run = e.Run
				_, _ = r.Send(ctx, ev) // if this fails, the next turn comes sooner
			}
		}
	}
}

// readd brings an endpoint back, unless its source does, and waits until it or its replacement serves.
func (r restart) readd(ctx context.Context, e lb.EndpointStatus, before []lb.EndpointStatus) (lb.EndpointStatus, error) {
	isOwner := func(s lb.SourceStatus) bool { return s.Name == e.Owner }
	followed := e.Run != "" && slices.ContainsFunc(r.sources, isOwner)
	for began := time.Now(); ; time.Sleep(restartPoll) {
		now, err := r.refresh(ctx, e)
		if errors.Is(err, lb.ErrNotFound) {
			now, err = r.replacement(ctx, e, before)
		}
		switch {
		case errors.Is(err, lb.ErrNotFound):
			now.State = "gone"
			now.Reason = "its owner has removed it"
		case err != nil:
			return now, err
		case isServing(now):
			// This waits until HAProxy is confirmed to have it: in a fleet, that of every member.
			_, err = r.Endpoints(ctx, now.Selector(), r.wait)
			if err == nil || time.Since(began) > r.wait {
				return now, err
			}
		case now.Generation != e.Generation || now.ID != e.ID:
		// It has been re-added or replaced, and is not serving yet.
		case needsStart(now, followed, time.Since(began)):
			if _, err := r.Send(ctx, r.event(lb.Start, e)); err != nil {
				return now, err
			}
		}
		if time.Since(began) > r.wait {
			return now, fmt.Errorf("after %s it is %s: %s", r.wait, now.State, now.Reason)
		}
	}
}

// replacement returns an endpoint that e's owner has added since before, and one that serves if there is any.
func (r restart) replacement(ctx context.Context, e lb.EndpointStatus, before []lb.EndpointStatus) (lb.EndpointStatus, error) {
	now, err := r.Endpoints(ctx, lb.Selector{Service: e.Service}, 0)
	added := slices.DeleteFunc(now, func(n lb.EndpointStatus) bool {
		isSame := func(old lb.EndpointStatus) bool { return old.Selector() == n.Selector() }
		return n.Owner != e.Owner || slices.ContainsFunc(before, isSame)
	})
	if len(added) == 0 {
		return lb.EndpointStatus{}, cmp.Or(err, lb.ErrNotFound)
	}
	return servingLast(added)[len(added)-1], nil
}

// needsStart reports whether the restart must send the start event itself.
// If a source follows the endpoint's runs, that source gets the first chance.
func needsStart(e lb.EndpointStatus, followed bool, waited time.Duration) bool {
	if followed {
		return isDrainingOrDrained(e) && waited > sourceLag
	}
	return isDrainingOrDrained(e) || e.State == lb.Stopped
}

// undoDrain ends the restart's own drain. It leaves a stop or a hold in place.
func (r restart) undoDrain(ctx context.Context, e lb.EndpointStatus, say progressFunc) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	now, err := r.refresh(ctx, e)
	if err == nil && isDrainingOrDrained(now) {
		_, err = r.Send(ctx, r.event(lb.Start, e))
		if err == nil {
			say("is put back")
			return nil
		}
		now, _ = r.refresh(ctx, e)
		if now.Generation > e.Generation {
			return fmt.Errorf("it is put back here, but: %w", err)
		}
	}
	if err != nil && !errors.Is(err, lb.ErrNotFound) {
		return fmt.Errorf("it may stay drained until its rejoin_after has passed: %w", err)
	}
	return nil
}

// refresh returns the present status of an endpoint.
func (r restart) refresh(ctx context.Context, e lb.EndpointStatus) (lb.EndpointStatus, error) {
	found, err := r.Endpoints(ctx, e.Selector(), 0)
	if err != nil {
		return lb.EndpointStatus{}, err
	}
	return found[0], nil
}

func (r restart) event(kind lb.EventType, e lb.EndpointStatus) httpapi.Event {
	return httpapi.Event{Type: string(kind), Service: e.Service, ID: e.ID, Owner: e.Owner, Cause: "lbctl restart"}
}
