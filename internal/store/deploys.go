package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// Deploy takes an entry with a Trial or with Releases, in a fleet on every member, and waits for its effect.
// The error of a step that finds the new endpoints worse is a [replica.BadRelease].
func (s *Store) Deploy(ctx context.Context, e replica.Entry) error {
	if err := checkDeploy(e); err != nil {
		return err
	}
	if err := s.View().checkTurn(e.Trial); err != nil {
		return err
	}
	if fleet := s.fleet.Load(); fleet != nil {
		return (*fleet).ShareWithAll(ctx, e)
	}
	st := s.prepare(ctx, e, false)
	revision, err := s.update(newOrigin(e.Caller, e.Cause), st.edit)
	if err == nil {
		_, err = s.wait(ctx, st, revision, nil)
	}
	return err
}

func checkDeploy(e replica.Entry) error {
	var f fault.List
	if t := e.Trial; t != nil {
		f.Add("service", valid.Name(t.Service))
		f.Add("action", checkAction(t.Action))
		f.Add("percent", valid.Count(t.Percent, replica.Whole))
		f.Add("watch", valid.Duration(t.Watch))
	}
	if e.Releases != nil {
		f.Add("", checkReleases(*e.Releases))
	}
	return f.Err()
}

func checkAction(a replica.TrialAction) error {
	return valid.OneOf(a, replica.BeginTrial, replica.ShareTrial, replica.RenewTrial, replica.EndTrial)
}

func checkReleases(r replica.Releases) error {
	errs := []error{valid.Name(r.Service)}
	if len(r.Past) > replica.MaxReleases {
		errs = append(errs, fmt.Errorf("there are more releases than the limit of %d", replica.MaxReleases))
	}
	for _, release := range r.Past {
		for _, e := range release.Endpoints {
			errs = append(errs, validate.Endpoint(e))
		}
	}
	return errors.Join(errs...)
}

// Releases returns those that a service's deploys have replaced.
func (v View) Releases(service string) replica.Releases {
	if r := releases.Get(v, service); r != nil {
		return replica.Releases{Service: service, Past: slices.Clone(r.Past), Untried: slices.Clone(r.Untried)}
	}
	return replica.Releases{Service: service}
}

func (tx *txn) putReleases(r replica.Releases) {
	old := tx.Releases(r.Service)
	switch {
	case old.IsEmpty() && r.IsEmpty() || sameJSON(old, r):
		return
	case r.IsEmpty():
		releases.Delete(tx, &old)
	default:
		releases.Put(tx, &r)
	}
	tx.revised = true
	if len(r.Past)+len(old.Past) > 0 && !sameJSON(r.Past, old.Past) {
		message := fmt.Sprintf("it has %d earlier releases on record", len(r.Past))
		tx.record(spec.Record{Kind: spec.KindChanged, Service: r.Service, Message: message})
	}
}

func (tx *txn) adoptReleases(list []replica.Releases, mode replica.Mode) {
	var listed set.Set[string]
	for _, r := range list {
		listed.Add(r.Service)
		keepOurs := mode == replica.Fill && releases.Get(tx, r.Service) != nil
		if !keepOurs && checkReleases(r) == nil {
			tx.putReleases(r)
		}
	}
	for _, ours := range releases.List(tx, primary) {
		if mode == replica.Exactly && !listed.Has(ours.Service) {
			tx.putReleases(replica.Releases{Service: ours.Service})
		}
	}
}

// Vet fails if the services of a release name a listener, a rule set or a login service that they cannot have.
// A trial would not see that, since HAProxy would refuse their requests before it picked an endpoint.
func (v View) Vet(release []spec.Service) error {
	for _, s := range release {
		if err := validate.Service(s, v.Setup().askedListeners()); err != nil {
			return fault.Errorf(spec.ErrInvalid, "%s: %w", s.Name, err)
		}
		if closures := v.Setup().closuresOf(&s); len(closures) > 0 {
			return fault.Errorf(spec.ErrInvalid, "%s: with these labels, %s", s.Name, closures[0])
		}
		if login := v.missingLogin(s, release); login != "" && v.HasService(s.Name) {
			return fault.Errorf(spec.ErrInvalid, "%s: forward_auth asks %s, which does not exist or is not HTTP", s.Name, login)
		}
	}
	return nil
}

// missingLogin returns a service that one of a release asks, and that neither runs as HTTP nor comes with the release.
func (v View) missingLogin(s spec.Service, release []spec.Service) string {
	for _, r := range s.AllRules() {
		login := v.WithSets(*r).ForwardAuth
		if login == nil || login.Service == "" {
			continue
		}
		if running, ok := v.Routing().Service(login.Service); ok && running.Mode == render.HTTP {
			continue
		}
		if !slices.ContainsFunc(release, func(other spec.Service) bool { return other.Name == login.Service }) {
			return login.Service
		}
	}
	return ""
}
