package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/lb"
)

const (
	restartPoll = 20 * time.Millisecond
	// sourceLag is how long a source gets to report the new run, and with it the new address,
	// before the restart sends the start event itself.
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

If the command replaces the endpoint with one of another id, it waits for that.
It stops at the first failure, and leaves nothing drained, also when it is
interrupted. It passes over endpoints that someone has held, drained or stopped.`,
		Example: "  lbctl restart shop -- docker restart {id}\n" +
			"  lbctl restart shop/shop-1 --force -- systemctl restart {id}",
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
	cmd.Flags().BoolVar(&rs.force, "force", false, "go on even with the last serving endpoint, and requests do not wait")
	return withDaemon(cmd, func(r remote, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		rs.remote = r
		rs.command = args[1:]
		service, id, _ := strings.Cut(args[0], "/")
		return rs.restartAll(ctx, lb.Selector{Service: service, ID: id, Owner: rs.owner})
	})
}

func (r restart) restartAll(ctx context.Context, selector lb.Selector) error {
	if _, err := exec.LookPath(r.command[0]); err != nil && !strings.Contains(r.command[0], "{") {
		return exit.Usagef("%v", err)
	}
	endpoints, err := r.Endpoints(ctx, selector, 0)
	if err != nil {
		return err
	}
	status, err := r.Status(ctx, selector.Service)
	if err != nil {
		return err
	}
	if err := status.CheckMembersLive("restarted"); err != nil {
		return err
	}
	r.sources = status.Sources

	done, err := r.restartEach(ctx, servingLast(endpoints), selector.ID != "")
	if err != nil {
		return err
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

// restartEach returns the endpoints that it restarted, and stops at the first failure.
// It skips a held endpoint, and a drained or stopped one unless the user named it.
func (r restart) restartEach(ctx context.Context, endpoints []lb.EndpointStatus, named bool) ([]lb.EndpointStatus, error) {
	var done []lb.EndpointStatus
	for i, e := range endpoints {
		say := func(format string, args ...any) {
			if !r.json {
				printf(r.cmd, "[%d/%d] %s/%s %s\n", i+1, len(endpoints), e.Service, e.ID, fmt.Sprintf(format, args...))
			}
		}

		now, err := r.refresh(ctx, e)
		if errors.Is(err, lb.ErrNotFound) {
			say("is passed over: it has been removed")
			continue
		}
		if err == nil {
			takenOut := isDrainingOrDrained(now) || now.State == lb.Stopped
			if now.State == lb.Held || takenOut && !named {
				say("is passed over: it is %s: %s", now.State, now.Reason)
				continue
			}
			now, err = r.restartOne(ctx, now, say)
		}
		if err != nil {
			return nil, fmt.Errorf("stopped at %s/%s, with %d of %d restarted: %w",
				e.Service, e.ID, len(done), len(endpoints), err)
		}
		done = append(done, now)
	}
	return done, nil
}

// servingLast puts the endpoints that are not serving first, since restarting those can only add capacity.
func servingLast(endpoints []lb.EndpointStatus) []lb.EndpointStatus {
	var idle, serving []lb.EndpointStatus
	for _, e := range endpoints {
		if isServing(e) {
			serving = append(serving, e)
		} else {
			idle = append(idle, e)
		}
	}
	return append(idle, serving...)
}
