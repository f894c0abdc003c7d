package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/probe"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// This file judges each container by its own lbctl.health labels while those of a service's containers differ, as in a deploy.
//
// HAProxy has one check for a whole service. Meanwhile that only opens a connection, and the source makes each container's own.
// It also does while a new release asks for more restrictions, since those apply from the moment that it passes.

// startingPause is the time between checks of a container that has not passed yet.
const startingPause = 200 * time.Millisecond

// A checkKey is one run of a container, as an endpoint of one service.
type checkKey struct{ service, container, run, address string }

type ownCheck struct {
	// failure is nil while it passes.
	failure error
	stop    context.CancelFunc
	// wanted is whether the report that is being made has asked for it.
	wanted bool
}

type verdict struct {
	checkKey
	failure error
}

// ownChecks are the health checks that the source makes itself.
type ownChecks struct {
	running  map[checkKey]*ownCheck
	verdicts chan verdict
	// oldest has the check of the oldest running container of each service whose checks differ.
	oldest map[string]lb.Health
	// deciding has the families in which some container gives settings. Those of the rest take their service's check.
	deciding set.Set[string]
	// tightening has the containers of such releases, each with its service.
	tightening set.Set[checkKey]
	// spawn runs a function until its context is cancelled, or the follower ends.
	spawn func(func(context.Context)) context.CancelFunc
}

// compare finds the services whose checks differ. The containers are oldest first.
func (o *ownChecks) compare(containers []*tracked) {
	o.oldest = map[string]lb.Health{}
	o.deciding = nil
	for _, c := range containers {
		if slices.ContainsFunc(c.runningServices(), func(s lb.Service) bool { return !roster.GivesNoSettings(s) }) {
			o.deciding.Add(c.family())
		}
	}

	first := map[string]lb.Health{}
	var impossible set.Set[string]
	for _, c := range containers {
		if !o.deciding.Has(c.family()) {
			continue
		}
		for _, s := range c.runningServices() {
			if health, known := first[s.Name]; !known {
				first[s.Name] = s.Health
			} else if health != s.Health {
				o.oldest[s.Name] = health
			}
			if !probe.Suits(s) {
				impossible.Add(s.Name)
			}
		}
	}
	o.findTightening(containers, first)
	maps.DeleteFunc(o.oldest, func(name string, _ lb.Health) bool { return impossible.Has(name) })
}

// findTightening compares each container with the oldest of its family. It takes the oldest check of each service.
func (o *ownChecks) findTightening(containers []*tracked, health map[string]lb.Health) {
	o.tightening = nil
	type release struct{ family, service string }
	oldest := map[release]lb.Service{}
	for _, c := range containers {
		for _, s := range c.runningServices() {
			key := release{family: c.family(), service: s.Name}
			if present, known := oldest[key]; !known {
				oldest[key] = s
			} else if roster.Tightens(s, present) {
				o.tightening.Add(checkKey{service: s.Name, container: c.name})
				o.oldest[s.Name] = health[s.Name]
			}
		}
	}
}

func (o *ownChecks) tightens(c *tracked, service string) bool {
	return o.tightening.Has(checkKey{service: service, container: c.name})
}

// runningServices returns the services that it is to serve.
func (c *tracked) runningServices() []lb.Service {
	if !c.seen.State.Running {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.declared), func(s lb.Service) bool { return c.leftOut.Has(s.Name) })
}

// declaredBy returns the services in a container's labels, if those are valid.
func declaredBy(given map[string]string) (services []lb.Service) {
	all, err := labels.FromMap(given).ParseContainer()
	if err != nil || all.Validate() != nil {
		return nil
	}
	for _, one := range all.All() {
		services = append(services, one.Service)
	}
	return services
}

// family is the same for the releases of one Compose service. Any other container is alone in its own.
func (c *tracked) family() string {
	given := c.seen.Config.Labels
	if service := given[labels.ComposeService]; service != "" {
		return c.project + "/" + service
	}
	return c.name
}

// judge returns the part that a container gives its service, with the verdict of its own check if the source makes that.
func (o *ownChecks) judge(c *tracked, part lb.Service) lb.Service {
	oldest, differ := o.oldest[part.Name]
	if !differ {
		return part
	}
	own := part
	if !o.deciding.Has(c.family()) {
		own.Health = oldest
	}
	if !roster.GivesNoSettings(part) {
		part.Health = lb.Health{Type: lb.HealthTCP, Interval: oldest.Interval}
	}
	if e := &part.Endpoints[0]; e.Phase == lb.PhaseRunning {
		key := checkKey{service: part.Name, container: e.ID, run: e.Run, address: e.Address}
		if failure := o.follow(key, own, own.Health == oldest && !o.tightens(c, part.Name)); failure != nil {
			e.Phase, e.Reason = lb.PhaseUnready, "its own health check: "+failure.Error()
		}
	}
	return part
}

// follow returns why a check fails, and begins to make it if it is new. One that HAProxy has made so far is taken to pass.
func (o *ownChecks) follow(key checkKey, s lb.Service, presumed bool) error {
	if o.running[key] == nil {
		check := &ownCheck{}
		if !presumed {
			check.failure = errors.New("it has not run yet")
		}
		check.stop = o.spawn(func(ctx context.Context) { o.repeat(ctx, key, s, presumed) })
		o.running[key] = check
	}
	o.running[key].wanted = true
	return o.running[key].failure
}

// repeat sends a verdict after each check, but for the failures that a passing endpoint is allowed.
func (o *ownChecks) repeat(ctx context.Context, key checkKey, s lb.Service, passing bool) {
	interval := cmp.Or(s.Health.Interval, 2*time.Second)
	for against := 0; ; {
		err := probe.Check(ctx, s, key.address, cmp.Or(s.Health.Timeout, interval))
		needed := cmp.Or(s.Health.Rise, 1)
		if passing {
			needed = cmp.Or(s.Health.Fall, 2)
		}
		if agrees := passing == (err == nil); agrees {
			against = 0
		} else {
			against++
		}
		if against >= needed {
			passing, against = !passing, 0
		}
		if against == 0 {
			select {
			case o.verdicts <- verdict{checkKey: key, failure: err}:
			case <-ctx.Done():
			}
		}
		pause := interval
		if !passing && against == 0 {
			pause = min(interval, startingPause)
		}
		if !wake.Pause(ctx, pause) {
			return
		}
	}
}

// note reports whether a verdict is news.
func (o *ownChecks) note(v verdict) bool {
	check := o.running[v.checkKey]
	if check == nil || fmt.Sprint(check.failure) == fmt.Sprint(v.failure) {
		return false
	}
	check.failure = v.failure
	return true
}

// sweep stops the checks in a scope that its report did not ask for.
func (o *ownChecks) sweep(s scope) {
	for key, check := range o.running {
		if !check.wanted && s.hasService(key.service) {
			check.stop()
			delete(o.running, key)
		}
		check.wanted = false
	}
}
