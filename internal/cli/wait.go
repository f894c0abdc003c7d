package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait SERVICE",
		Short: "Wait until so many of a service's endpoints serve",
		Long: `Wait until so many of a service's endpoints serve: in a fleet, on every member.

The service need not exist yet. The exit code is 1 if the time runs out.`,
		Example:           "  docker compose up -d && lbctl wait shop --serving 3",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeServices,
	}
	wanted := cmd.Flags().Int("serving", 1, "how many must serve")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long to wait")
	return withDaemon(cmd, func(r remote, args []string) error {
		if *wanted < 1 {
			return exit.Usagef("--serving must be at least 1")
		}
		return r.awaitCount(cmd.Context(), args[0], *wanted, *timeout)
	})
}

func (r remote) awaitCount(ctx context.Context, service string, wanted int, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for last := -1; ; {
		// The daemon answers as soon as one more serves here. It is asked again now and then, for those that have gone.
		patience := min(max(time.Until(deadline), time.Millisecond), time.Second)
		status, err := r.StatusOnceServing(ctx, service, last+1, patience)
		if ctx.Err() != nil {
			return exit.ErrInterrupted
		}
		if err != nil {
			return err
		}
		n, where := fewestServing(status, service)
		hasChanged := n != last
		if hasChanged {
			r.Say("%s has %d of %d serving%s", service, n, max(n, wanted), labelled(" on ", where))
		}
		last = n
		switch {
		case n >= wanted && r.json:
			serving := func(e lb.EndpointStatus) bool { return e.Service == service && isServing(e) }
			return printJSON(r.cmd, map[string][]lb.EndpointStatus{"endpoints": status.EndpointsWhere(serving)})
		case n >= wanted:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf(`after %s, %s has %d of %d serving: see "lbctl why %[2]s"`, timeout, service, n, wanted)
		case !hasChanged && !wake.Pause(ctx, 100*time.Millisecond): // another member may be the one that is behind
			return exit.ErrInterrupted
		}
	}
}

// fewestServing counts the addresses at which a service is served here or, if that is fewer, on some member, which it names.
func fewestServing(status httpapi.Status, service string) (n int, member string) {
	endpoints := status.EndpointsWhere(func(e lb.EndpointStatus) bool { return e.Service == service })
	for i, m := range membersOf(status) {
		var addresses set.Set[string]
		for _, e := range endpoints {
			if m.Live && m.Ready && servesOn(m, e) {
				addresses.Add(e.Address)
			}
		}
		if i == 0 || len(addresses) < n {
			n, member = len(addresses), m.Name
		}
	}
	return n, member
}

// membersOf returns first an unnamed one that stands for this balancer, and then those of its fleet.
func membersOf(status httpapi.Status) []fleet.MemberStatus {
	members := []fleet.MemberStatus{{Live: true, Ready: status.Ready}}
	if status.Fleet != nil {
		members = append(members, status.Fleet.Members...)
	}
	return members
}
