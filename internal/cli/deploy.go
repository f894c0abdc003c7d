package cli

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/internal/cli/deploy"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb"
)

func deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy {SERVICE ID=ADDRESS... | [SERVICE] --compose}",
		Short: "Bring in new endpoints, and take out the old once the new ones do as well",
		Long: `Bring in new endpoints, and take out the old once the new ones do as well.

It adds the endpoints, and waits until they all serve. It gives them a small
share of the requests, then a larger one, and compares them with the old. Then
it drains and removes the owner's others. If the new ones do not serve in time,
or are clearly worse, or it is interrupted first, they go and the old ones stay.

With --compose, run it in the folder of a Compose project. It starts new
containers beside the old, and in the end drains, stops and removes the old.
With no service it deploys each balanced one that has changed, after the jobs
that those wait for, such as a migration.`,
		Example: "  lbctl deploy shop v2-a=10.0.0.7:8080 v2-b=10.0.0.8:8080\n" +
			"  docker compose pull && lbctl deploy --compose\n" +
			"  lbctl deploy shop --compose --steps 5,25,50 --watch 10m",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: completeServices,
	}
	var o deploy.Options
	compose := cmd.Flags().Bool("compose", false, "replace the service's containers, by Docker Compose")
	cmd.Flags().StringVar(&o.Owner, "owner", "", "whose endpoints to replace (default api)")
	cmd.Flags().StringVar(&o.Node, "node", "", "the machine that the new ones run on")
	steps := cmd.Flags().StringSlice("steps", []string{"10", "50"},
		"the `percentages` of the requests that the new ones get in turn")
	cmd.Flags().DurationVar(&o.Watch, "watch", 10*time.Second,
		"how long each step lasts; by default it ends sooner once 50 requests have gone well")
	addDeployFlags(cmd, &o)
	return withDaemon(cmd, func(r remote, args []string) (err error) {
		endpoints := args[min(len(args), 1):]
		switch {
		case *compose == (len(endpoints) > 0):
			return exit.Usagef("give either a service and endpoints as ID=ADDRESS, or --compose")
		case *compose && o.Owner+o.Node != "":
			return exit.Usagef("--owner and --node do not go with --compose")
		case valid.Duration(o.Watch) != nil || o.Watch <= 0:
			return exit.Usagef("--watch must be more than 0, and at most 24 days; --steps 100 does without a trial")
		}
		o.WatchAll = cmd.Flag("watch").Changed
		o.Steps, err = parseSteps(*steps)
		if err = cmp.Or(err, completeOptions(&o, r)); err != nil {
			return err
		}

		switch {
		case len(args) == 0:
			return deploy.Project(cmd.Context(), r.Client, o)
		case *compose:
			return deploy.Containers(cmd.Context(), r.Client, o, args[0])
		default:
			return deploy.Listed(cmd.Context(), r.Client, o, args[0], endpoints)
		}
	})
}

// parseSteps leaves out a last step of 100, which is the deploy's end.
func parseSteps(words []string) (steps []int, err error) {
	last := 0
	for _, word := range words {
		percent, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(word), "%"))
		if err != nil || percent <= last || percent > replica.Whole {
			return nil, exit.Usagef("--steps must be rising percentages from 1 to 100, such as 10,50")
		}
		steps, last = append(steps, percent), percent
	}
	return slices.DeleteFunc(steps, func(percent int) bool { return percent == replica.Whole }), nil
}

// addDeployFlags adds those that a rollback has too.
func addDeployFlags(cmd *cobra.Command, o *deploy.Options) {
	cmd.Flags().DurationVar(&o.Timeout, "timeout", time.Minute, "how long the new ones have to serve (as restart's --wait)")
	cmd.Flags().StringVar(&o.DrainTimeout, "drain-timeout", "",
		"the `duration` of each drain (default the service's drain_timeout)")
	cmd.Flags().BoolVar(&o.Cut, "cut", false, "at a drain's deadline, end what is open")
}

// completeOptions checks those flags, and gives the deploy its way of printing.
func completeOptions(o *deploy.Options, r remote) error {
	if _, err := config.ParseDuration(cmp.Or(o.DrainTimeout, "1s")); err != nil {
		return exit.Usagef("--drain-timeout: %v", err)
	}
	if o.Timeout <= 0 {
		return exit.Usagef("--timeout must be more than 0")
	}
	o.Cause, o.Console = r.cmd.CommandPath(), deployConsole{r}
	return nil
}

type deployConsole struct{ remote }

func (c deployConsole) Log() io.Writer { return c.cmd.ErrOrStderr() }

func (c deployConsole) Result(serving, removed []lb.EndpointStatus) error {
	if !c.json {
		return nil
	}
	removed = append([]lb.EndpointStatus{}, removed...) // not null
	return printJSON(c.cmd, map[string][]lb.EndpointStatus{"serving": serving, "removed": removed})
}
