package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/lb"
)

// A target is the endpoints that a command names, and the event to send them.
type target struct {
	httpapi.Event
	// allowsGroup is whether --node and --address may take the place of SERVICE/ID.
	allowsGroup bool
}

func newTarget(cmd *cobra.Command, allowsGroup bool) *target {
	t := &target{Event: httpapi.Event{Type: cmd.Name(), Cause: "lbctl " + cmd.Name()}, allowsGroup: allowsGroup}
	cmd.ValidArgsFunction = completeEndpoints
	cmd.Flags().StringVar(&t.Owner, "owner", "", "the endpoint's owner, if two owners use its id")
	cmd.Flags().StringVar(&t.Run, "run", "", "the run that this is about: any `token` that changes at each restart")
	if allowsGroup {
		cmd.Flags().StringVar(&t.Node, "node", "", "every endpoint on this node, in place of SERVICE/ID")
		cmd.Flags().StringVar(&t.Address, "address", "", "every endpoint at this `IP`, in place of SERVICE/ID")
	}
	return t
}

// parse takes SERVICE/ID from the arguments, and returns the selector for what was named.
func (t *target) parse(args []string) (lb.Selector, error) {
	if t.allowsGroup && (t.Node != "" || t.Address != "") {
		both := t.Node != "" && t.Address != ""
		namesEndpoint := len(args) > 0 || t.Owner != "" || t.Run != ""
		if both || namesEndpoint {
			return lb.Selector{}, exit.Usagef("--node and --address each stand alone, with no SERVICE/ID, --owner or --run")
		}
		return lb.Selector{Node: t.Node, Address: t.Address}, nil
	}
	if len(args) == 0 {
		return lb.Selector{}, exit.Usagef("name an endpoint as SERVICE/ID, or give --node or --address")
	}
	var ok bool
	t.Service, t.ID, ok = strings.Cut(args[0], "/")
	if !ok {
		return lb.Selector{}, exit.Usagef("%q must be SERVICE/ID, such as shop/shop-1", args[0])
	}
	return lb.Selector{Service: t.Service, ID: t.ID, Owner: t.Owner}, nil
}

// isStale reports whether the daemon ignored the event, as being about an earlier run.
func (t *target) isStale(e lb.EndpointStatus) bool {
	return t.Run != "" && e.Run != "" && e.Run != t.Run
}

func (r remote) printEndpoints(t *target, endpoints []lb.EndpointStatus) {
	for _, e := range endpoints {
		if t.isStale(e) {
			printf(r.cmd, "run %s is not the present one, which is %s: nothing was changed\n", t.Run, e.Run)
		}
		state := string(e.State)
		reason := strings.TrimPrefix(prose.LocalTimes(e.Reason), state+" ")
		printf(r.cmd, "%s/%s is %s\n", e.Service, e.ID, strings.TrimSuffix(state+": "+reason, ": "))
	}
}
