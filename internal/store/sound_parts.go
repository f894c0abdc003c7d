package store

import (
	"cmp"
	"errors"
	"slices"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// refusedAgain is the rejection of what HAProxy has refused before. The store shows that problem already.
type refusedAgain struct{ error }

// ErrNoLua is the fault of a rule that this HAProxy cannot enforce.
var ErrNoLua = errors.New("basic_auth, forward_auth, max_body and respond need Lua, and this HAProxy was built without it")

// keptRoutes are the old routes that are kept in the place of some bad ones.
type keptRoutes struct {
	For    []spec.Route `json:"for"`
	Routes []spec.Route `json:"routes"`
}

func (s keptRoutes) isEmpty() bool { return len(s.For)+len(s.Routes) == 0 }

// defineWhatIsSound defines a service, less its faults. In the place of bad
// routes, it keeps those that the service had and no longer lists. With bad settings,
// it keeps all that it had. Either way, it closes what was to get a restriction, and cannot.
func (tx *txn) defineWhatIsSound(owner string, s spec.Service) error {
	old := definitions.Get(tx, s.Name, owner)
	listeners := tx.Setup().askedListeners()
	invalid := tx.validateFrom(owner, s, listeners)
	if invalid == nil {
		tx.define(owner, s)
		tx.setKeptRoutes(owner, s.Name, keptRoutes{})
		if d := definitions.Get(tx, s.Name, owner); d.Refused != nil {
			return refusedAgain{errors.New(d.Reason)}
		}
		return nil
	}

	asked := s
	isSound := func(r spec.Route) bool { return tx.admitsRoute(asked, r) && tx.checkShares(owner, s.Name, r) == nil }
	var kept keptRoutes
	s.Routes, kept = soundRoutes(s, old, isSound)
	s.Routes = append(s.Routes, tx.denyAllRoutes(kept.For, kept.Routes, isSound)...)
	switch {
	case tx.validateFrom(owner, s, listeners) == nil:
		tx.define(owner, s)
		tx.revised = tx.setKeptRoutes(owner, s.Name, kept) || tx.revised
	case old == nil || old.Void:
		tx.defineVoid(owner, old, asked)
	default:
		if closed, ok := tx.closeWhereNeeded(old.Service, asked, isSound); ok {
			tx.define(owner, closed)
		}
	}
	return invalid
}

// defineVoid notes a service that has had no good version. If that asks for restrictions,
// it is closed, so that no other owner's definition serves its endpoints without them.
func (tx *txn) defineVoid(owner string, old *Definition, asked spec.Service) {
	d := &Definition{Owner: owner, Service: spec.Service{Name: asked.Name}, Void: true, Since: tx.next}
	if slices.ContainsFunc(asked.AllRules(), (*spec.Rules).Restricts) {
		d.Service.Allow = spec.Nobody()
	}
	if old == nil || restrict.IsClosed(old.Service.Rules) != restrict.IsClosed(d.Service.Rules) {
		tx.putDefinition(old, d)
	}
}

// isConfined reports whether an owner is a source that may not write HAProxy config.
func (v View) isConfined(owner string) bool {
	return v.IsSource(owner) && !v.Setup().SourceOptions[owner].AllowSnippets
}

var errNoSnippets = errors.New("this source is not allowed snippets")

// validateFrom checks a service against some listeners, unless they are nil, and against what its owner may do.
func (tx *txn) validateFrom(owner string, s spec.Service, listeners route.Listeners) error {
	isConfined := tx.isConfined(owner)
	switch usesOwnConfig := s.Backend != "" || s.Defaults != ""; {
	case s.Snippet != "" && isConfined:
		return &spec.FieldError{Field: "snippet", Err: errNoSnippets}
	case usesOwnConfig && isConfined:
		return fault.Errorf(spec.ErrInvalid, "backend and defaults are only for a source that is allowed snippets")
	case usesOwnConfig && !tx.HasOwnConfig():
		return fault.Errorf(spec.ErrInvalid, "backend and defaults need a config of your own: set haproxy.base_config")
	}
	var f fault.List
	f.Add("", validate.Service(s, listeners))
	f.Add("", tx.validateHere(s.Rules))
	for i, r := range s.Routes {
		f.AddAt("routes", i, tx.validateHere(r.Rules))
		f.AddAt("routes", i, tx.checkShares(owner, s.Name, r))
	}
	return f.Err()
}

// validateHere refuses rules that are sound in themselves, and that this Controller cannot enforce.
func (tx *txn) validateHere(r spec.Rules) error {
	return checkEnforceable(r, tx.unreadUsers, tx.Setup().noLua)
}

func checkEnforceable(r spec.Rules, unreadUsers map[string]error, noLua bool) error {
	if a := r.BasicAuth; a != nil && a.File != "" {
		notRead := errors.New(`is read only from a config or a file of services: give users instead`)
		return fault.In("basic_auth.file", cmp.Or(unreadUsers[a.File], notRead))
	}
	if len(r.ErrorPageFiles) > 0 {
		return fault.In("error_page_files", errors.New(`is read only from a config or a file of services: give error_pages`))
	}
	if noLua && rules.NeedLua(r) {
		return ErrNoLua
	}
	return nil
}

func (tx *txn) admitsRoute(s spec.Service, r spec.Route) bool {
	listeners := tx.Setup().askedListeners()
	return validate.Route(r, listeners, compile.Mode(s, listeners)) == nil && tx.validateHere(r.Rules) == nil
}

// setKeptRoutes stores the kept routes of a definition, and reports whether they have changed.
func (tx *txn) setKeptRoutes(owner, service string, in keptRoutes) bool {
	old := definitions.Get(tx, service, owner)
	if old.KeptRoutes.isEmpty() && in.isEmpty() || sameJSON(old.KeptRoutes, in) {
		return false
	}
	d := *old
	d.KeptRoutes = clone.Clone(in)
	definitions.Put(tx, &d)
	return true
}

// soundRoutes returns a service's good routes, and those that it had and no longer lists.
// While the bad ones stay the same, no further route is taken for one that they replace.
func soundRoutes(s spec.Service, old *Definition, isSound func(spec.Route) bool) (routes []spec.Route, kept keptRoutes) {
	for _, r := range s.Routes {
		if isSound(r) {
			routes = append(routes, r)
		} else {
			kept.For = append(kept.For, r)
		}
	}

	var candidates []spec.Route
	if old != nil && !old.Void {
		candidates = old.Service.Routes
		if sameJSON(old.KeptRoutes.For, kept.For) {
			candidates = old.KeptRoutes.Routes
		}
	}
	for _, r := range candidates {
		had := restrict.HasTwinIn(r, old.Service.Routes)
		listed := restrict.HasTwinIn(r, routes)
		if had && !listed && isSound(r) {
			routes = append(routes, r)
			kept.Routes = append(kept.Routes, r)
		}
	}
	return routes, kept
}
