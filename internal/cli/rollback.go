package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/lb"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback SERVICE",
		Short: "Deploy the release before the present one",
		Long: `Deploy the release that the last "lbctl deploy" replaced. Run it again to go further back.

Endpoints that were given by their addresses must still be running. For
containers, run it in the folder of the Compose project: it starts new ones with
the image, command, environment and labels that the old ones had. If the earlier
release does not serve in time, nothing changes.`,
		Example:           "  lbctl rollback shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeServices,
	}
	d := deploy{isRollback: true}
	d.addFlags(cmd)
	return withDaemon(cmd, func(r remote, args []string) error {
		return d.execute(r, args[0], d.earlierRelease)
	})
}

func (d *deploy) earlierRelease(ctx context.Context) (release, error) {
	// After a deploy that was killed, the release before is the one that it has left in place.
	if untried := endpointsWhere(d.before.Services, d.isUntried); len(untried) > 0 {
		hasSameOwner := func(e lb.EndpointStatus) bool { return e.Owner == untried[0].Owner }
		left := d.releaseOf(endpointsWhere(d.before.Services, hasSameOwner))
		if len(left.Endpoints) > 0 {
			return newListedRelease(d, left.Owner, left.Endpoints)
		}
	}
	switch {
	case len(d.kept.Past) == 0 && len(d.before.Services) == 0:
		return nil, usagef("unknown service %q", d.service)
	case len(d.kept.Past) == 0:
		return nil, fmt.Errorf(`%s has no earlier release on record: only "lbctl deploy" keeps one`, d.service)
	}
	earlier := d.kept.Past[len(d.kept.Past)-1]
	d.usesLast = true
	d.remote.say("going back to the release that was replaced at %s", earlier.Replaced.Local().Format(time.DateTime))
	if earlier.Container != nil {
		return newComposeRelease(ctx, d, earlier.Container)
	}
	return newListedRelease(d, earlier.Owner, earlier.Endpoints)
}
