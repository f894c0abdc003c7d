package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

var errTwice = errors.New("is there twice")

// A RowName is a service or, with an id, one of its endpoints.
type RowName struct{ Service, ID string }

// A rejection is a part of a snapshot that was left out.
type rejection struct {
	subject string
	err     error
}

func (r rejection) problem(owner string) spec.Problem {
	coded, _ := errors.AsType[fault.Coded](r.err)
	return spec.Problem{
		Kind:    spec.ProblemRejected,
		Subject: r.subject,
		Route:   coded.Route,
		Reason:  coded.Reason,
		Message: "from " + owner + ": " + escape.Line(secret.Redact(r.err.Error())),
	}
}

// rejectionsOf gives each route that has an ID its own faults, and the service all the others.
func rejectionsOf(s spec.Service, cause error) (list []rejection) {
	if !slices.ContainsFunc(s.Routes, func(r spec.Route) bool { return r.ID != "" }) || errors.As(cause, new(refusedAgain)) {
		return []rejection{{s.Name, cause}}
	}
	var all, others fault.List
	all.Add("", cause)
	for _, err := range all {
		field, _ := errors.AsType[*spec.FieldError](err)
		var i int
		if _, noRoute := fmt.Sscanf(field.Field, "routes[%d]", &i); noRoute != nil || s.Routes[i].ID == "" {
			others = append(others, err)
			continue
		}
		coded, _ := errors.AsType[fault.Coded](err)
		_, key, _ := strings.Cut(field.Field, ".")
		err = fmt.Errorf("route %s: %w", valid.AsLabel(s.Routes[i].ID), &spec.FieldError{Field: key, Err: field.Err})
		err = fault.Coded{Err: err, Reason: cmp.Or(coded.Reason, spec.ReasonInvalid), Route: s.Routes[i].ID}
		list = append(list, rejection{s.Name, err})
	}
	if len(others) > 0 {
		list = append(list, rejection{s.Name, fault.WithReason(spec.ReasonInvalid, others.Err())})
	}
	return list
}

func (tx *txn) replaceSnapshot(owner string, snapshot LoadedSnapshot, kept set.Set[RowName]) []rejection {
	if snapshot.Scope != nil {
		return tx.replaceWithin(owner, snapshot)
	}
	badListeners := tx.replaceListeners(owner, snapshot.listeners, len(kept) > 0)
	badServices := tx.replace(owner, snapshot.Services, snapshot.names, kept)
	badCertificates := tx.replaceCertificates(owner, snapshot.certificates, len(kept) > 0)
	return slices.Concat(badListeners, badServices, badCertificates)
}

// replaceWithin replaces the rows in a snapshot's scope, at a cost in proportion to those.
func (tx *txn) replaceWithin(owner string, snapshot LoadedSnapshot) []rejection {
	var present []*Definition
	for _, name := range slices.Sorted(maps.Keys(snapshot.Scope.Services)) {
		if d := definitions.Get(tx, name, owner); d != nil {
			present = append(present, d)
		}
	}
	rejected := tx.replaceDefinitions(owner, present, snapshot.Services, snapshot.names, nil)
	if snapshot.Scope.Certificates {
		rejected = append(rejected, tx.replaceCertificates(owner, snapshot.certificates, false)...)
	}
	return rejected
}

// replace makes an owner's rows match its services, but leaves the kept
// rows. It touches only what differs, and returns what it rejected.
func (tx *txn) replace(owner string, services []spec.Service, names address.Answers, kept set.Set[RowName]) []rejection {
	return tx.replaceDefinitions(owner, definitions.List(tx, byOwner, owner), services, names, kept)
}

// replaceDefinitions is replace for only some of the definitions that are present.
func (tx *txn) replaceDefinitions(
	owner string, present []*Definition, services []spec.Service, names address.Answers, kept set.Set[RowName],
) []rejection {
	tx.touched.Owner = owner
	var rejected []rejection
	named := make([]spec.Service, 0, len(services))
	listed := make(set.Set[string], len(services))
	for _, s := range services {
		err := valid.Name(s.Name)
		if err == nil && !listed.Add(s.Name) {
			err = errTwice
		}
		if err != nil {
			rejected = append(rejected, rejection{valid.AsLabel(s.Name), &spec.FieldError{Field: "name", Err: err}})
			continue
		}
		named = append(named, s)
	}

	tx.listed = listed
	defer func() { tx.listed = nil }()
	for _, d := range present {
		if !listed.Has(d.Service.Name) {
			tx.withdraw(d, kept)
		}
	}
	for _, s := range named {
		asked, isNews := s, true
		if stored := definitions.Get(tx, s.Name, owner); stored != nil && kept.Has(RowName{Service: s.Name}) {
			// Its settings are not believed yet, but its endpoints come in.
			asked, isNews = restrict.By(stored.Service, s), restrict.HasGuards(&s) && !stored.Void
		}
		if isNews {
			if err := tx.defineWhatIsSound(owner, asked); err != nil {
				rejected = append(rejected, rejectionsOf(asked, err)...)
			}
		}
		tx.locateLogins(loginHostsOf(s.AllRules()), names)
		rejected = append(rejected, tx.replaceEndpoints(owner, s, names, kept)...)
	}
	return rejected
}

// withdraw removes a definition with its owner's endpoints. It stays if it is a kept row, or one of those is.
func (tx *txn) withdraw(d *Definition, kept set.Set[RowName]) {
	name := d.Service.Name
	tx.replaceEndpoints(d.Owner, spec.Service{Name: name}, nil, kept)
	inUse := slices.ContainsFunc(tx.Present(name), func(e *Endpoint) bool { return e.Owner == d.Owner })
	if !inUse && !kept.Has(RowName{Service: name}) {
		tx.undefine(d)
	}
}

// replaceEndpoints makes an owner's endpoints in a service those that s lists, but leaves the kept rows.
func (tx *txn) replaceEndpoints(owner string, s spec.Service, names address.Answers, kept set.Set[RowName]) []rejection {
	unreported := make(set.Set[string], len(s.Endpoints))
	for _, e := range s.Endpoints {
		unreported.Add(e.ID)
	}
	for _, old := range tx.Present(s.Name) {
		if old.Owner == owner && !unreported.Has(old.ID) && !kept.Has(RowName{Service: s.Name, ID: old.ID}) {
			tx.removeRow(old)
		}
	}

	var rejected []rejection
	for _, e := range s.Endpoints {
		if e.Address == "" && e.Phase == spec.PhaseStopped {
			old := endpoints.Get(tx, s.Name, e.ID, owner)
			if old == nil || old.Removed {
				continue
			}
			e.Address = old.Address
		}
		err := validate.Endpoint(e)
		if err == nil && !unreported.Has(e.ID) {
			err = &spec.FieldError{Field: "id", Err: errTwice}
		}
		delete(unreported, e.ID)
		if err != nil {
			rejected = append(rejected, rejection{s.Name + "/" + valid.AsLabel(e.ID), err})
			continue
		}
		tx.report(owner, s.Name, e, names)
	}
	return rejected
}

// report applies what a snapshot says of one endpoint. It acts on what differs
// from the last report, so that a repeat undoes no event that came between.
func (tx *txn) report(owner, service string, said spec.Endpoint, names address.Answers) {
	stored, e := tx.endpointToEdit(service, said.ID, owner)
	e.Doubted = e.Doubted && said.Remembered
	e.Node = said.Node
	e.Backup = said.Backup
	e.Weight = cmp.Or(said.Weight, defaultWeight)
	_ = e.locate(said.Address, names) // shown as its reason, and tried again

	var returned string
	switch {
	case said.Run != e.Reported && said.Run != e.Run && said.Run != "":
		e.Run = said.Run
		returned = "it has a new run, " + said.Run
	case said.Phase == spec.PhaseRunning && e.Phase == spec.PhaseUnready && e.Lapsed:
		returned = "it was unready, and is ready"
	case !isEnding(said.Phase) && isEnding(e.Phase) && !e.Live():
		returned = "it was " + string(e.Phase) + ", and is running"
	}
	changed := said.Phase != e.Phase || returned != ""
	aged := changed && returned == "" && stored != nil && !stored.Removed
	e.Reported = said.Run
	e.Phase = said.Phase
	e.Reason = valid.AsLabel(said.Reason)
	tx.admit(stored, e, returned)
	switch {
	case aged && said.Phase == spec.PhaseUnready:
		e.Lapsed = true
		tx.recordOn(e, spec.KindUnready, e.Reason)
	case aged && said.Phase == spec.PhaseRunning && stored.Phase == spec.PhaseUnready:
		tx.recordOn(e, spec.KindReady, "")
	case changed && said.Phase == spec.PhaseDraining:
		tx.drain(e, 0, false)
	case changed && said.Phase == spec.PhaseStopped:
		tx.stop(e)
	}
	tx.putIfChanged(stored, e)
}
