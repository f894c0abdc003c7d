package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/lb"
)

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add SERVICE/ID ADDRESS",
		Short: "Add an endpoint, or bring one back",
		Long: `Add an endpoint, or bring one back.

For an endpoint that is draining, drained or stopped, or that has a new --run,
this is a re-add: it returns to rotation, and a reload is forced.`,
		Example: "  lbctl add shop/shop-1 127.0.0.1:9001 --node host-a --wait",
		Args:    arguments(2, 2),
	}
	t := newTarget(cmd, false)
	wait := waitFlags(cmd)
	cmd.Flags().StringVar(&t.Node, "node", "", "the machine that it runs on")
	weight := cmd.Flags().Int("weight", 0, "its share of the traffic, from 1 to 256 (default 100, or its present weight)")
	return withDaemon(cmd, func(r remote, args []string) error {
		t.Address = args[1]
		if cmd.Flag("weight").Changed {
			t.Weight = weight
		}
		return r.send(t, args, wait())
	})
}

func startCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "start SERVICE/ID",
		Short:   "Say that an endpoint has started, which brings it back",
		Example: "  lbctl start shop/shop-1 --wait",
		Args:    arguments(1, 1),
	}
	t := newTarget(cmd, false)
	wait := waitFlags(cmd)
	return withDaemon(cmd, func(r remote, args []string) error { return r.send(t, args, wait()) })
}

func stopCommand() *cobra.Command {
	return eventCommand(&cobra.Command{
		Use:     "stop SERVICE/ID",
		Short:   "Say that an endpoint has stopped, which keeps it out until it starts",
		Example: "  lbctl stop shop/shop-1",
		Args:    arguments(1, 1),
	})
}

func removeCommand() *cobra.Command {
	return eventCommand(&cobra.Command{
		Use:     "remove SERVICE/ID",
		Short:   "Delete an endpoint, letting its requests in flight finish",
		Example: "  lbctl remove shop/shop-1",
		Args:    arguments(1, 1),
	})
}

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "release {SERVICE/ID | --node NODE | --address IP}",
		Short:   "End a hold",
		Example: "  lbctl release shop/shop-1 --wait\n  lbctl release --node host-a",
		Args:    arguments(0, 1),
	}
	t := newTarget(cmd, true)
	wait := waitFlags(cmd)
	return withDaemon(cmd, func(r remote, args []string) error { return r.send(t, args, wait()) })
}

func eventCommand(cmd *cobra.Command) *cobra.Command {
	t := newTarget(cmd, false)
	return withDaemon(cmd, func(r remote, args []string) error { return r.send(t, args, 0) })
}

// waitFlags returns how long to wait for the endpoint to serve, which is zero without --wait.
func waitFlags(cmd *cobra.Command) func() time.Duration {
	wait := cmd.Flags().Bool("wait", false, "return only when the endpoint is serving")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long --wait waits")
	return func() time.Duration {
		if !*wait {
			return 0
		}
		return max(*timeout, time.Millisecond)
	}
}

// send applies the target's event, and prints what became of its endpoints.
func (r remote) send(t *target, args []string, wait time.Duration) error {
	selector, err := t.parse(args)
	if err != nil {
		return err
	}
	applied, err := r.Send(r.cmd.Context(), t.Event)
	if err != nil {
		return err
	}
	endpoints, err := r.Endpoints(r.cmd.Context(), selector, wait)
	if err != nil && (wait != 0 || !errors.Is(err, lb.ErrNotFound)) {
		return err
	}
	if r.json {
		return printJSON(r.cmd, struct {
			httpapi.Applied
			Endpoints []lb.EndpointStatus `json:"endpoints"`
		}{applied, append([]lb.EndpointStatus{}, endpoints...)})
	}
	r.printEndpoints(t, endpoints)
	if len(endpoints) == 0 {
		printf(r.cmd, "%s is %sd\n", selector, t.Type)
	}
	return nil
}
