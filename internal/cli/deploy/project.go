package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/cli/compose"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/labels"
)

// Project deploys each balanced service of the Compose project that has changed, and stops at the first that fails.
func Project(ctx context.Context, client *httpapi.Client, o Options) error {
	d := &deploy{Client: client, Options: o}
	if err := d.checkSources(ctx); err != nil {
		return err
	}
	containers, err := compose.Containers(ctx)
	if err != nil {
		return err
	}
	project, err := compose.FindProject(ctx, containers, nil)
	if err != nil {
		return exit.Usagef("%v", err)
	}
	all, err := project.Services(ctx, compose.Running(containers)...)
	if err != nil {
		return err
	}
	all = compose.InOrder(all)
	changed, err := d.findChanged(ctx, all, containers)
	if err != nil {
		return err
	}
	if err := d.prepareFor(ctx, changed, all, compose.Running(containers)); err != nil {
		return fmt.Errorf("nothing was deployed: %w", err)
	}

	for _, s := range changed {
		name := servicesIn(s.FullLabels())[0]
		if err := Containers(ctx, client, o, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (d *deploy) checkSources(ctx context.Context) error {
	status, err := d.Status(ctx)
	if err == nil && len(status.Sources) == 0 {
		return errNoSource
	}
	return errors.Join(err, status.CheckMembersLive("deployed"))
}

// findChanged returns the balanced services that have changed. It fails if any of them cannot be deployed.
func (d *deploy) findChanged(
	ctx context.Context, all []compose.Service, containers []compose.Container,
) ([]compose.Service, error) {
	if !slices.ContainsFunc(all, isBalanced) {
		return nil, exit.Usagef("no service of this Compose project has the label lbctl.host or lbctl.service")
	}
	var changed []compose.Service
	for _, s := range all {
		own := slices.DeleteFunc(slices.Clone(containers), func(c compose.Container) bool { return !s.Has(c) })
		if !isBalanced(s) && len(compose.Running(own)) == 0 {
			continue
		}
		switch hasChanged, err := s.HasChanged(ctx, own); {
		case err != nil:
			return nil, err
		case !isBalanced(s) && hasChanged:
			d.Console.Warn(`%s has changed, and is left alone since it is not balanced: use "docker compose up -d %[1]s"`, s.Name)
		case !isBalanced(s):
		case !hasChanged:
			d.say("%s is unchanged", s.Name)
		default:
			if err := d.checkDeployable(ctx, s, own); err != nil {
				return nil, err
			}
			changed = append(changed, s)
		}
	}
	return changed, nil
}

// isBalanced is also true of a service with bad labels, so that those are reported.
func isBalanced(s compose.Service) bool { return labels.Any(s.Labels) }

// prepareFor starts what some services depend on and does not run, and then runs the jobs that they wait for.
func (d *deploy) prepareFor(ctx context.Context, changed, all []compose.Service, running []compose.Container) error {
	jobs, others := compose.Needs(changed, all)
	for _, s := range all {
		var err error
		switch {
		case slices.Contains(jobs, s.Name):
			d.say("running %s", s.Name)
			err = s.RunJob(ctx, d.Console.Log())
		case slices.Contains(others, s.Name) && !isBalanced(s) && !slices.ContainsFunc(running, s.Has):
			d.say("starting %s", s.Name)
			err = s.Start(ctx, d.Console.Log())
		}
		if failed, ok := errors.AsType[compose.JobError](err); ok {
			d.showLogs(ctx, []string{failed.Container})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
