package deploy

import (
	"context"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/lb"
)

// Rollback deploys the release of a service that the present one replaced.
func Rollback(ctx context.Context, client *httpapi.Client, o Options, service string) error {
	d := &deploy{Client: client, Options: o, service: service, isRollback: true}
	return d.execute(ctx, d.earlierRelease)
}

func (d *deploy) earlierRelease(ctx context.Context) (release, error) {
	// After a deploy that was killed, the release before is the one that it has left in place.
	if untried := d.before.EndpointsWhere(d.isUntried); len(untried) > 0 {
		hasSameOwner := func(e lb.EndpointStatus) bool { return e.Owner == untried[0].Owner }
		left := d.releaseOf(d.before.EndpointsWhere(hasSameOwner))
		if len(left.Endpoints) > 0 {
			return newListedRelease(d, left.Owner, left.Endpoints)
		}
	}
	switch {
	case len(d.kept.Past) == 0 && len(d.before.Services) == 0:
		return nil, exit.Usagef("unknown service %q", d.service)
	case len(d.kept.Past) == 0:
		return nil, fmt.Errorf(`%s has no earlier release on record: only a deploy that replaces endpoints keeps one. `+
			`To take out an endpoint that was added, use "lbctl remove"`, d.service)
	}
	earlier := d.kept.Past[len(d.kept.Past)-1]
	d.usesLast = true
	d.Console.Say("going back to the release that was replaced at %s", earlier.Replaced.Local().Format(time.DateTime))
	if earlier.Container != nil {
		return newComposeRelease(ctx, d, earlier.Container)
	}
	return newListedRelease(d, earlier.Owner, earlier.Endpoints)
}
