package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/admin"
	"github.com/lbctl/lbctl/lb"
)

const (
	restartPoll = 20 * time.Millisecond
	// sourceLag is how long a source gets to report the new run, and with it the new address, before we say that it started.
	sourceLag = 3 * time.Second
)

// A restart takes endpoints through a command, one at a time.
type restart struct {
	remote
	command    []string
	owner      string
	timeout    string
	wait       time.Duration
	force, cut bool
	sources    []lb.SourceStatus
}

func restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart SERVICE[/ID] -- COMMAND",
		Short: "Restart endpoints one by one, without failing a request",
		Long: `Restart endpoints one by one, without failing a request.

For each in turn: drain it, run the command, re-add it, and wait until it serves.
In the command, {id} and {address} are filled in. No shell is involved.

It stops at the first failure, and leaves nothing drained, also when it is
interrupted. It passes over endpoints that someone has held, drained or stopped.`,
		Example:           "  lbctl restart shop -- docker restart {id}\n  lbctl restart shop/shop-1 --force -- systemctl restart {id}",
		ValidArgsFunction: completeSubjects,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give a service or an endpoint, then --, then the command")
			}
			return nil
		},
	}
	var rs restart
	cmd.Flags().StringVar(&rs.owner, "owner", "", "only this owner's endpoints")
	cmd.Flags().StringVar(&rs.timeout, "timeout", "", "the `duration` of each drain (default the service's drain_timeout)")
	cmd.Flags().BoolVar(&rs.cut, "cut", false, "at a drain's deadline, end what is open and go on")
	cmd.Flags().DurationVar(&rs.wait, "wait", 2*time.Minute, "how long each endpoint has to serve again")
	cmd.Flags().BoolVar(&rs.force, "force", false, "go on even if that takes out the last serving endpoint")
	return talk(cmd, func(r remote, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		rs.remote = r
		rs.command = args[1:]
		service, id, _ := strings.Cut(args[0], "/")
		return rs.all(ctx, lb.Selector{Service: service, ID: id, Owner: rs.owner})
	})
}

func (r restart) all(ctx context.Context, selector lb.Selector) error {
	if _, err := exec.LookPath(r.command[0]); err != nil && !strings.Contains(r.command[0], "{") {
		return usagef("%v", err)
	}
	endpoints, err := r.Endpoints(ctx, selector, 0)
	if err != nil {
		return err
	}
	status, err := r.Status(ctx)
	if err != nil {
		return err
	}
	r.sources = status.Sources
	if f := status.Fleet; f != nil {
		if i := slices.IndexFunc(f.Members, func(m fleet.MemberStatus) bool { return !m.Live }); i >= 0 {
			return fmt.Errorf("nothing was restarted, since %s cannot be heard and so cannot be drained%s", f.Members[i].Name, labelled(": ", f.Error))
		}
	}
	// Those that are not serving go first, since they can only add to what serves.
	idle := slices.DeleteFunc(slices.Clone(endpoints), isServing)
	endpoints = slices.Concat(idle, slices.DeleteFunc(endpoints, func(e lb.EndpointStatus) bool { return !isServing(e) }))

	done := []lb.EndpointStatus{}
	for i, e := range endpoints {
		say := func(format string, args ...any) {
			if !r.json {
				printf(r.cmd, "[%d/%d] %s/%s %s\n", i+1, len(endpoints), e.Service, e.ID, fmt.Sprintf(format, args...))
			}
		}
		now, err := r.look(ctx, e)
		switch {
		case errors.Is(err, lb.ErrNotFound):
			say("is passed over: it has been removed")
			continue
		case err == nil && (now.State == lb.Held || selector.ID == "" && (isDrained(now) || now.State == lb.Stopped)):
			say("is passed over: it is %s: %s", now.State, now.Reason)
			continue
		case err == nil:
			now, err = r.one(ctx, now, say)
		}
		if err != nil {
			return fmt.Errorf("stopped at %s/%s, with %d of %d restarted: %w", e.Service, e.ID, len(done), len(endpoints), err)
		}
		done = append(done, now)
	}
	if len(done) == 0 {
		return fmt.Errorf("%s has no endpoint that can be restarted", strings.TrimSuffix(selector.String(), "/"))
	}
	if r.json {
		return printJSON(r.cmd, map[string][]lb.EndpointStatus{"endpoints": done})
	}
	printf(r.cmd, "%d of %d restarted\n", len(done), len(endpoints))
	return nil
}

func isServing(e lb.EndpointStatus) bool { return e.State == lb.Serving }
func isDrained(e lb.EndpointStatus) bool { return e.State == lb.Draining || e.State == lb.Drained }

func selectorOf(e lb.EndpointStatus) lb.Selector {
	return lb.Selector{Service: e.Service, ID: e.ID, Owner: e.Owner}
}

func (r restart) look(ctx context.Context, e lb.EndpointStatus) (lb.EndpointStatus, error) {
	found, err := r.Endpoints(ctx, selectorOf(e), 0)
	if err != nil {
		return lb.EndpointStatus{}, err
	}
	return found[0], nil
}

func (r restart) event(kind lb.EventType, e lb.EndpointStatus) admin.Event {
	return admin.Event{Type: string(kind), Service: e.Service, ID: e.ID, Owner: e.Owner, Cause: "lbctl restart"}
}

// spare refuses to take out the last endpoint that serves, here or on any member of the fleet.
func (r restart) spare(ctx context.Context, e lb.EndpointStatus) error {
	if r.force || !isServing(e) {
		return nil
	}
	status, err := r.Status(ctx)
	if err != nil {
		return err
	}
	members := []fleet.MemberStatus{{}}
	if status.Fleet != nil {
		members = append(members, status.Fleet.Members...)
	}
	for _, m := range members {
		works := func(p lb.EndpointStatus) bool { return isServing(p) && !slices.Contains(m.Down, p.Service+"/"+p.ID) }
		others := slices.ContainsFunc(status.Services, func(s lb.ServiceStatus) bool {
			return s.Name == e.Service && slices.ContainsFunc(s.Endpoints, func(p lb.EndpointStatus) bool { return works(p) && p.Address != e.Address })
		})
		if works(e) && !others {
			return fmt.Errorf("it is the last serving endpoint%s, so requests would fail; --force restarts it anyway", labelled(" on ", m.Name))
		}
	}
	return nil
}

func (r restart) one(ctx context.Context, e lb.EndpointStatus, say func(string, ...any)) (now lb.EndpointStatus, err error) {
	if err := r.spare(ctx, e); err != nil {
		return now, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.undo(context.WithoutCancel(ctx), e, say))
		}
	}()

	began := time.Now()
	ev := r.event(lb.Drain, e)
	ev.Timeout = r.timeout
	ev.Cut = r.cut
	say("draining")
	result, err := r.Drain(ctx, ev, func(progress drain.Result) {
		if progress.Open > 0 {
			say("has %d in flight", progress.Open)
		}
	})
	if err == nil && (result.Outcome != drain.TimedOut || !r.cut) {
		err = drainError(result, false)
	}
	if err == nil {
		err = r.execute(ctx, e, say)
	}
	if err == nil {
		now, err = r.readd(ctx, e)
	}
	if err == nil {
		say("is serving, after %s", time.Since(began).Round(time.Millisecond))
	} else if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return now, err
}

// execute runs the command. Meanwhile it repeats the drain, or rejoin_after would end it under a slow one.
func (r restart) execute(ctx context.Context, e lb.EndpointStatus, say func(string, ...any)) error {
	args := slices.Clone(r.command)
	for i := range args {
		args[i] = strings.NewReplacer("{id}", e.ID, "{address}", e.Address).Replace(args[i])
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
		if now, _ := r.look(ctx, e); !now.RejoinAt.IsZero() {
			renew = time.After(time.Until(now.RejoinAt) / 3)
		}
		select {
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("the command failed: %w", err)
			}
			return nil
		case <-renew:
			if now, _ := r.look(ctx, e); now.State == lb.Drained && now.Generation == e.Generation {
				ev := r.event(lb.Drain, e)
				ev.Run = e.Run
				_, _ = r.Send(ctx, ev) // if this fails, so will the next step
			}
		}
	}
}

// readd brings an endpoint back, unless its source does, and waits until it serves.
func (r restart) readd(ctx context.Context, e lb.EndpointStatus) (lb.EndpointStatus, error) {
	followed := e.Run != "" && slices.ContainsFunc(r.sources, func(s lb.SourceStatus) bool { return s.Name == e.Owner })
	for began := time.Now(); ; time.Sleep(restartPoll) {
		now, err := r.look(ctx, e)
		switch {
		case errors.Is(err, lb.ErrNotFound):
			now.State = "gone"
			now.Reason = "its owner has removed it"
		case err != nil:
			return now, err
		case isServing(now):
			// This waits until HAProxy is confirmed to have it: in a fleet, that of every member.
			_, err = r.Endpoints(ctx, selectorOf(e), r.wait)
			if err == nil || time.Since(began) > r.wait {
				return now, err
			}
		case now.Generation != e.Generation:
		case isDrained(now) && (!followed || time.Since(began) > sourceLag), now.State == lb.Stopped && !followed:
			if _, err := r.Send(ctx, r.event(lb.Start, e)); err != nil {
				return now, err
			}
		}
		if time.Since(began) > r.wait {
			return now, fmt.Errorf("after %s it is %s: %s", r.wait, now.State, now.Reason)
		}
	}
}

// undo ends our drain, and nobody's stop or hold.
func (r restart) undo(ctx context.Context, e lb.EndpointStatus, say func(string, ...any)) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	now, err := r.look(ctx, e)
	if err == nil && isDrained(now) {
		if _, err = r.Send(ctx, r.event(lb.Start, e)); err == nil {
			say("is put back")
		} else if now, _ = r.look(ctx, e); now.Generation > e.Generation {
			return fmt.Errorf("it is put back here, but: %w", err)
		}
	}
	if err != nil && !errors.Is(err, lb.ErrNotFound) {
		return fmt.Errorf("it may stay drained until its rejoin_after has passed: %w", err)
	}
	return nil
}
