package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// The routes of "lbctl deploy" and "lbctl rollback" are no part of the API's promise.
// All are POSTs, which need the token, since a release may have a container's environment.
const (
	vetPath          = "/deploy/vet"
	trialPath        = "/deploy/trial"
	releasesPath     = "/deploy/releases"
	keepReleasesPath = "/deploy/keep-releases"
)

// A verdict has the evidence that a release is worse, or none.
type verdict struct {
	Worse string `json:"worse,omitempty"`
}

func (a *API) registerDeploys(mux *http.ServeMux) {
	store := lb.StoreOf(a.Controller)
	deploy := func(r *http.Request, e replica.Entry) (verdict, error) {
		e.Caller, e.Cause = caller(r), "lbctl deploy"
		err := store.Deploy(r.Context(), e)
		if bad, ok := errors.AsType[replica.BadRelease](err); ok {
			return verdict{Worse: bad.Evidence}, nil
		}
		return verdict{}, err
	}
	mux.Handle("POST "+vetPath, exchange(func(_ *http.Request, services []lb.Service) (struct{}, error) {
		return struct{}{}, store.View().Vet(services)
	}))
	mux.Handle("POST "+trialPath, exchange(func(r *http.Request, step replica.TrialStep) (verdict, error) {
		return deploy(r, replica.Entry{Trial: &step})
	}))
	mux.Handle("POST "+keepReleasesPath, exchange(func(r *http.Request, kept replica.Releases) (verdict, error) {
		return deploy(r, replica.Entry{Releases: &kept})
	}))
	mux.Handle("POST "+releasesPath, exchange(func(_ *http.Request, service string) (replica.Releases, error) {
		return store.View().Releases(service), nil
	}))
}

// exchange returns a handler that takes one value as JSON, and answers with another.
func exchange[In, Out any](do func(*http.Request, In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, done, err := admit(w, r)
		if err != nil {
			return err
		}
		var in In
		err = strictDecoder(body).Decode(&in)
		done()
		if err != nil {
			return malformed("what this version of lbctl sends", err)
		}
		out, err := do(r, in)
		if err != nil {
			return err
		}
		return reply(w, out)
	}
}

// Vet fails if the daemon would reject or close a route of some services.
func (c *Client) Vet(ctx context.Context, services []lb.Service) error {
	_, err := post[struct{}](ctx, c, vetPath, services)
	return err
}

// StepTrial takes one step of a trial. If that finds the new endpoints worse, the error is a [replica.BadRelease].
func (c *Client) StepTrial(ctx context.Context, step replica.TrialStep) error {
	v, err := post[verdict](ctx, c, trialPath, step)
	if v.Worse != "" {
		return replica.BadRelease{Evidence: v.Worse}
	}
	return err
}

// Releases returns those that a service's deploys have replaced.
func (c *Client) Releases(ctx context.Context, service string) (replica.Releases, error) {
	return post[replica.Releases](ctx, c, releasesPath, service)
}

// KeepReleases replaces them.
func (c *Client) KeepReleases(ctx context.Context, releases replica.Releases) error {
	_, err := post[verdict](ctx, c, keepReleasesPath, releases)
	return err
}
