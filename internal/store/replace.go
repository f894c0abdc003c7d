package store

import (
	"context"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// A LoadedSnapshot has all that is slow to get, so that it can be stored with no I/O under a lock.
type LoadedSnapshot struct {
	spec.Snapshot
	names        address.Answers
	certificates []parsedCertificate
	listeners    []triedListener
	// Scope is nil if it stands for all of its owner's rows.
	Scope *Scope
}

// A Scope says which of an owner's rows a snapshot stands for. It has all of the owner's notes, and none of its listeners.
type Scope struct {
	// Services has the names of its services, and of those that it removes.
	Services     set.Set[string]
	Certificates bool
}

// covers returns a test of whether a rejection's subject is within a scope, which may be nil for all.
func (s *Scope) covers() func(subject string) bool {
	if s == nil {
		return func(string) bool { return true }
	}
	var names set.Set[string]
	for name := range s.Services {
		names.Add(name)
		names.Add(valid.AsLabel(name)) // as the rejection of a bad name has it
	}
	return func(subject string) bool {
		service, _, _ := strings.Cut(subject, "/")
		return names.Has(service) || names.Has(subject) || s.Certificates && strings.HasPrefix(subject, "certificate ")
	}
}

// LoadSnapshot refuses a snapshot that cannot be used even in part.
// Otherwise it looks up its host names, parses its certificates and tries its listeners.
func (s *Store) LoadSnapshot(ctx context.Context, owner string, snapshot spec.Snapshot) (LoadedSnapshot, error) {
	if err := validate.Size(snapshot.Services); err != nil {
		return LoadedSnapshot{}, err
	}
	addresses := s.View().newAddresses(owner, snapshot.Services)
	names, err := s.Lookup.All(ctx, append(addresses, s.newLoginAddresses(snapshot.Services...)...))
	if err != nil {
		return LoadedSnapshot{}, err
	}
	parsed := s.View().parseCertificates(owner, snapshot.Certificates)
	listeners := s.tryListeners(snapshot.Listeners)
	return LoadedSnapshot{Snapshot: snapshot, names: names, certificates: parsed, listeners: listeners}, nil
}

// LoadedEndpoints are one owner's endpoints in one service, with their host names resolved.
type LoadedEndpoints struct {
	// Service has only its name and those endpoints.
	Service spec.Service
	names   address.Answers
}

// LoadEndpoints is [Store.LoadSnapshot] for the endpoints of one service.
func (s *Store) LoadEndpoints(ctx context.Context, owner, service string, list []spec.Endpoint) (LoadedEndpoints, error) {
	if err := valid.Name(service); err != nil {
		return LoadedEndpoints{}, &spec.FieldError{Field: "service", Err: err}
	}
	reported := spec.Service{Name: service, Endpoints: list}
	names, err := s.Lookup.All(ctx, s.View().newAddresses(owner, []spec.Service{reported}))
	return LoadedEndpoints{Service: reported, names: names}, err
}

// newAddresses is addressesOf, less the host names that an owner has reported before for
// the same run. Those are being followed, and one that is slow must not delay each report.
func (v View) newAddresses(owner string, services []spec.Service) (addresses []string) {
	if endpoints.First(v, byHostName) == nil {
		return addressesOf(services)
	}
	for _, s := range services {
		for _, e := range s.Endpoints {
			old := endpoints.Get(v, s.Name, e.ID, owner)
			known := old != nil && !old.Removed && old.Address == e.Address && old.Reported == e.Run && old.Phase == e.Phase
			if !known {
				addresses = append(addresses, e.Address)
			}
		}
	}
	return addresses
}

// A Writer is who replaces rows.
type Writer struct {
	Owner    string
	IsSource bool
	// Kept has the rows that stay, though what it writes lacks them.
	Kept set.Set[RowName]
}

// Replace makes a writer's rows those of a snapshot. What is rejected alone comes as an error beside the revision.
func (s *Store) Replace(w Writer, snapshot LoadedSnapshot) (spec.Revision, error) {
	var rejections []rejection
	revision, err := s.updateAs(w, newOrigin(snapshot.Caller, snapshot.Cause), func(tx *txn) {
		rejections = tx.replaceSnapshot(w.Owner, snapshot, w.Kept)
	})
	if err != nil {
		return 0, err
	}
	if !w.IsSource {
		s.rivalries.observe(w.Owner, snapshot.Snapshot)
	}
	s.problems.note(w.Owner, snapshot.Notes)
	return revision, s.problems.rejectWithin(w.Owner, snapshot.Scope.covers(), rejections)
}

// ReplaceEndpoints is [Store.Replace] for the endpoints of one service.
func (s *Store) ReplaceEndpoints(w Writer, loaded LoadedEndpoints) (spec.Revision, error) {
	name := loaded.Service.Name
	var rejections []rejection
	revision, err := s.updateAs(w, origin{caller: w.Owner}, func(tx *txn) {
		if definitions.Get(tx, name, w.Owner) == nil {
			tx.define(w.Owner, spec.Service{Name: name})
		}
		tx.asked.Add(name)
		rejections = tx.replaceEndpoints(w.Owner, loaded.Service, loaded.names, w.Kept)
	})
	if err != nil {
		return 0, err
	}
	isEndpoint := func(subject string) bool { return strings.HasPrefix(subject, name+"/") }
	return revision, s.problems.rejectWithin(w.Owner, isEndpoint, rejections)
}

// updateAs refuses a writer whose name has passed to a source, or from one, since it was checked.
func (s *Store) updateAs(w Writer, by origin, edit func(*txn)) (spec.Revision, error) {
	return s.update(by, func(tx *txn) error {
		if w.IsSource != tx.IsSource(w.Owner) {
			return fault.Errorf(spec.ErrNotOwner, "the config has changed, and %q is no longer this writer's name", w.Owner)
		}
		edit(tx)
		return nil
	})
}

func addressesOf(services []spec.Service) []string {
	var addresses []string
	for _, s := range services {
		for _, e := range s.Endpoints {
			addresses = append(addresses, e.Address)
		}
	}
	return addresses
}
