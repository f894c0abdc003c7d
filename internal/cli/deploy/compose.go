package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/cli/compose"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// Containers deploys the containers of the Compose service that gives a service its endpoints.
func Containers(ctx context.Context, client *httpapi.Client, o Options, service string) error {
	d := &deploy{Client: client, Options: o, service: service}
	return d.execute(ctx, func(ctx context.Context) (release, error) { return newComposeRelease(ctx, d, nil) })
}

// A composeRelease is new containers of a Compose service. A source reports them, under their names.
type composeRelease struct {
	*deploy
	definition compose.Service
	old        []compose.Container
}

var errNoSource = exit.Usagef("lbctl follows no source: give its config one of the type docker")

// newComposeRelease returns the one that the project's files define or, given some keys, an earlier one.
func newComposeRelease(ctx context.Context, d *deploy, earlier compose.Keys) (*composeRelease, error) {
	if len(d.before.Sources) == 0 {
		return nil, errNoSource
	}
	r := &composeRelease{deploy: d}
	if err := r.findDefinition(ctx); err != nil {
		return nil, err
	}
	var err error
	if r.old, err = r.definition.Containers(ctx); err != nil {
		return nil, err
	}
	if earlier != nil {
		if r.definition, err = r.definition.Restored(ctx, earlier, r.old); err != nil {
			return nil, err
		}
	}
	return r, d.checkDeployable(ctx, r.definition, r.old)
}

// checkDeployable refuses a definition that cannot take over from some containers.
func (d *deploy) checkDeployable(ctx context.Context, s compose.Service, old []compose.Container) error {
	set, err := labels.FromMap(labels.Named(s.FullLabels(), "")).ParseContainer()
	if err == nil && len(set.All()) == 0 {
		err = cmp.Or(set.Unknown, errors.New("they have neither lbctl.host nor lbctl.service"))
	}
	if err = cmp.Or(err, set.Validate()); err != nil {
		return exit.Usagef("the labels of %s: %v", s.Name, err)
	}
	if err := s.CheckBeside(old); err != nil {
		return exit.Usagef("%v", err)
	}
	var services []lb.Service
	for _, one := range set.All() {
		services = append(services, one.Service)
	}
	if err := d.Vet(ctx, services); err != nil {
		return fmt.Errorf("nothing was deployed: %w", err)
	}
	return nil
}

func (r *composeRelease) services() []string { return servicesIn(r.definition.FullLabels()) }

func (r *composeRelease) bringsNew() bool { return true }

func (r *composeRelease) replaced() (replica.Release, bool) {
	running := compose.Running(r.old)
	if len(running) == 0 {
		return replica.Release{}, false
	}
	oldest := running[len(running)-1] // a newer one may be what a killed deploy has left
	return replica.Release{Container: oldest.Keys()}, true
}

// servicesIn returns the names of the services that the labels of a Compose container make it an endpoint of.
func servicesIn(given map[string]string) (names []string) {
	set, _ := labels.FromMap(labels.Named(given, "")).ParseContainer()
	for _, s := range set.All() {
		names = append(names, s.Service.Name)
	}
	return names
}

func (r *composeRelease) findDefinition(ctx context.Context) error {
	containers, err := compose.Containers(ctx)
	if err != nil {
		return err
	}
	serving := slices.DeleteFunc(slices.Clone(containers), func(c compose.Container) bool {
		return !slices.Contains(servicesIn(c.Config.Labels), r.service)
	})
	project, err := compose.FindProject(ctx, containers, serving)
	if err != nil {
		return exit.Usagef("%v", err)
	}
	r.say("using %s", project)
	definitions, err := project.Services(ctx, compose.Running(serving)...)
	if err != nil {
		return err
	}
	r.definition, err = r.choose(definitions, compose.Running(serving))
	return err
}

// choose returns the definition that has the service's label. Of several, such as those of two profiles, it is the one that runs.
func (r *composeRelease) choose(definitions []compose.Service, running []compose.Container) (compose.Service, error) {
	var labelled, live []compose.Service
	var names []string
	for _, definition := range definitions {
		if !slices.Contains(servicesIn(definition.FullLabels()), r.service) {
			continue
		}
		labelled = append(labelled, definition)
		names = append(names, definition.Name)
		if slices.ContainsFunc(running, definition.Has) {
			live = append(live, definition)
		}
	}
	slices.Sort(names)
	switch {
	case len(live) == 1:
		return live[0], nil
	case len(labelled) == 0:
		return compose.Service{}, exit.Usagef("no service of this Compose project has the label lbctl.service=%s%s",
			r.service, namesIn(definitions))
	case len(labelled) > 1:
		return compose.Service{}, exit.Usagef("%s all have the label lbctl.service=%s, and only one can be deployed",
			strings.Join(names, ", "), r.service)
	case len(running) > 0:
		return compose.Service{}, exit.Usagef("%s has no container, and those of another Compose service would go on "+
			"serving %s: use docker compose up --remove-orphans", names[0], r.service)
	default:
		return labelled[0], nil
	}
}

// namesIn ends a message with the services that some definitions do have.
func namesIn(definitions []compose.Service) string {
	var names []string
	for _, definition := range definitions {
		names = append(names, servicesIn(definition.FullLabels())...)
	}
	if len(names) == 0 {
		return ""
	}
	return ": it has " + strings.Join(slices.Sorted(slices.Values(names)), ", ")
}

func (r *composeRelease) start(ctx context.Context) ([]lb.EndpointStatus, error) {
	replicas := cmp.Or(r.definition.Deploy.Replicas, r.definition.Scale, len(compose.Running(r.old)), 1)
	if err := r.definition.Grow(ctx, r.old, replicas, r.Console.Log()); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(r.Timeout)
	fresh, err := r.definition.Besides(ctx, r.old)
	if err != nil {
		return nil, err
	}
	if len(fresh) != replicas {
		return nil, fmt.Errorf("%d containers were asked for, and Compose made %d", replicas, len(fresh))
	}

	r.say("%s has %d new; waiting until they serve", r.service, len(fresh))
	var selectors []lb.Selector
	for _, name := range fresh {
		for _, service := range r.services() {
			selectors = append(selectors, lb.Selector{Service: service, ID: name})
		}
	}
	for _, s := range selectors {
		if err := r.awaitReported(ctx, s, deadline); err != nil {
			return nil, err
		}
	}
	return r.awaitServing(ctx, selectors, deadline)
}

// awaitReported waits until a source has seen a container run.
func (r *composeRelease) awaitReported(ctx context.Context, s lb.Selector, deadline time.Time) error {
	for {
		found, err := r.Endpoints(ctx, s, 0)
		if err == nil && hasStarted(found[0]) || err != nil && !errors.Is(err, lb.ErrNotFound) {
			return err
		}
		if time.Now().After(deadline) || !wake.Pause(ctx, 100*time.Millisecond) {
			break
		}
	}
	why, _ := r.Why(ctx, httpapi.Question{Subject: s.String()})
	for _, x := range why {
		if i := slices.IndexFunc(x.Steps, func(step lb.Step) bool { return !step.OK }); i >= 0 {
			return fmt.Errorf("%s: %s", s, x.Steps[i].Detail)
		}
	}
	return fmt.Errorf("no source has reported %s: does lbctl follow this Docker engine?", s)
}

// hasStarted is also true of a container that has exited since. Its run is its start time.
func hasStarted(e lb.EndpointStatus) bool {
	started, _ := time.Parse(time.RFC3339Nano, e.Run)
	return e.State != lb.Stopped || !started.IsZero()
}

func (r *composeRelease) undo(ctx context.Context, reason error) error {
	fresh, err := r.definition.Besides(ctx, r.old)
	if err != nil {
		return err
	}
	if !errors.Is(reason, exit.ErrInterrupted) {
		r.showLogs(ctx, fresh)
	}
	_, _, err = r.takeOut(ctx, fresh)
	return err
}

// logLines is how much of a failed container's log is shown.
const logLines = 20

func (d *deploy) showLogs(ctx context.Context, names []string) {
	for _, name := range names {
		lines, err := compose.LastLines(ctx, name, logLines)
		switch {
		case err != nil:
			d.Console.Warn("the log of %s cannot be read: %v", name, err)
		case len(lines) == 0:
			_, _ = fmt.Fprintf(d.Console.Log(), "%s has logged nothing\n", name)
		default:
			_, _ = fmt.Fprintf(d.Console.Log(), "the end of the log of %s:\n", name)
		}
		for _, line := range lines {
			_, _ = fmt.Fprintf(d.Console.Log(), "  %.1000s\n", escape.Line(line))
		}
	}
}

func (r *composeRelease) finish(ctx context.Context) ([]lb.EndpointStatus, error) {
	endpoints, drainErr, err := r.takeOut(ctx, compose.Names(r.old))
	return endpoints, errors.Join(drainErr, err)
}

// takeOut removes containers, however their drains end.
func (r *composeRelease) takeOut(ctx context.Context, names []string) (endpoints []lb.EndpointStatus, drainErr, err error) {
	status, drainErr := r.Status(ctx)
	endpoints = status.EndpointsWhere(func(e lb.EndpointStatus) bool {
		isReported := slices.ContainsFunc(status.Sources, func(s lb.SourceStatus) bool { return s.Name == e.Owner })
		return isReported && slices.Contains(names, e.ID)
	})
	drainErr = errors.Join(drainErr, r.drainAll(ctx, endpoints))
	return endpoints, drainErr, compose.Remove(ctx, names)
}
