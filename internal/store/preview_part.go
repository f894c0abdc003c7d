package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// compile returns the part of the config that the change bears on, as it is before and after.
func (r rehearsal) compile(secret []byte) (was, is reconcile.Update) {
	if r.touched.Settings {
		return r.compileAll(secret)
	}
	part := r.with(r.touched, r.askersOfNewServices())
	is = r.after.compilePart(part, secret)
	if others := is.OtherBackends(); len(others) > 0 { // a login service, or one that a route has passed to
		part = r.with(part, others)
		is = r.after.compilePart(part, secret)
	}
	if is.HasManyRules() { // other services may have most of them, and then there is no reload
		return r.compileAll(secret)
	}
	return r.before.compilePart(part, secret), is
}

func (r rehearsal) compileAll(secret []byte) (was, is reconcile.Update) {
	return r.before.CompileAll(secret), r.after.CompileAll(secret)
}

// with returns a change with more services, and with the routes that all of them bear on, before and after.
func (r rehearsal) with(c reconcile.Change, services set.Set[string]) reconcile.Change {
	c.Services = c.Services.Union(services)
	before, after := c, c
	before.Routes, after.Routes = maps.Clone(c.Routes), maps.Clone(c.Routes)
	r.before.widen(&before)
	r.after.widen(&after)
	c.Routes = before.Routes.Union(after.Routes)
	return c
}

// askersOfNewServices returns those whose forward_auth asks a service that the change brings, which needs a line for that.
func (r rehearsal) askersOfNewServices() (askers set.Set[string]) {
	isNew := func(name string) bool { return r.touched.Services.Has(name) && !r.before.hasBackend(name) }
	if !r.touched.Services.Any(isNew) {
		return nil
	}
	asksNew := func(rules *spec.Rules) bool { return rules.ForwardAuth != nil && isNew(rules.ForwardAuth.Service) }
	for _, name := range r.after.Suspects() {
		if slices.ContainsFunc(r.after.RulesReaching(name), asksNew) {
			askers.Add(name)
		}
	}
	return askers
}

// compilePart returns what a change has touched as if it were the whole config.
func (v View) compilePart(c reconcile.Change, secret []byte) reconcile.Update {
	part := v.compileTouched([]reconcile.Change{c}, secret)
	part.Frame = new(v.Setup().frame().compile(v.Setup().StateDir))
	part.Certificates = cmp.Or(part.Certificates, &certs.Pool{Secret: secret})
	maps.DeleteFunc(part.Backends, func(_ string, b *render.Backend) bool { return b == nil })
	return part
}
