package store

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file has the listeners that come from snapshots. They are part of the frame, which HAProxy
// takes or refuses whole, so each is tried by itself first: one owner's must not block another's.

type ownedListener struct {
	Owner string `json:"owner"`
	spec.Listener
}

// A triedListener has why it cannot be used, if it cannot.
type triedListener struct {
	spec.Listener
	err error
}

func listenerSubject(name string) string { return "listener " + valid.AsLabel(name) }

// tryListeners runs before a transaction, since it asks the system for their addresses.
func (s *Store) tryListeners(list []spec.Listener) []triedListener {
	present := s.View().Setup()
	held := slices.Clone(s.progress.latest().Binds)
	for _, l := range present.frame().listeners() {
		held = append(held, compile.Bind(l))
	}
	tried := make([]triedListener, len(list))
	for i, l := range clone.Clone(list) {
		if l.Protocol == "" {
			l.Protocol = spec.HTTP
		}
		err := fault.WithReason(spec.ReasonInvalid, validate.OwnedListener(l, present.StateDir))
		if err == nil {
			err = fault.WithReason(spec.ReasonPortUnavailable, s.Host.TestBind(compile.Bind(l), held))
		}
		tried[i] = triedListener{Listener: l, err: err}
	}
	return tried
}

// replaceListeners makes an owner's those of a list. With keepAll set, it removes none that the list lacks.
// A bad one does not leave its last good version in force, since that may ask less of clients.
func (tx *txn) replaceListeners(owner string, list []triedListener, keepAll bool) (rejected []rejection) {
	old := tx.Setup()
	asked := old.asked()
	wanted := map[string]*spec.Listener{}
	for i, l := range list {
		if _, twice := wanted[l.Name]; twice {
			l.err = fault.WithReason(spec.ReasonInvalid, errTwice)
		} else if l.Snippet != "" && tx.isConfined(owner) {
			l.err = fault.WithReason(spec.ReasonInvalid, errNoSnippets)
		}
		wanted[l.Name] = &list[i].Listener
		if l.err != nil {
			wanted[l.Name] = nil
			rejected = append(rejected, rejection{listenerSubject(l.Name), l.err})
		}
	}

	var owned []ownedListener
	keep := func(name string) {
		if l := wanted[name]; l != nil {
			owned = append(owned, ownedListener{Owner: owner, Listener: *l})
			wanted[name] = nil
		}
	}
	for _, l := range asked.Owned { // each keeps its place, since the earlier of two that clash wins
		if _, listed := wanted[l.Name]; l.Owner != owner || keepAll && !listed {
			owned = append(owned, l)
		} else {
			keep(l.Name)
		}
	}
	for _, l := range list {
		keep(l.Name)
	}

	if !sameJSON(owned, asked.Owned) {
		asked.Owned = owned
		tx.record(spec.Record{Kind: spec.KindConfigured, Owner: owner, Message: "its listeners changed"})
		tx.putSetup(old.revisedTo(asked))
	}
	return rejected
}

// dropUnbindable removes the owners' listeners that would keep HAProxy from starting. An owner that still wants one is told why.
func (s *Store) dropUnbindable() {
	present := s.View().Setup()
	if present == nil || present.HAProxy.MasterSocket != "" || len(present.asked().Owned) == 0 || s.Host.Running() {
		return
	}
	asked := present.asked()
	asked.Owned = slices.DeleteFunc(slices.Clone(asked.Owned), func(l ownedListener) bool {
		return s.Host.TestBind(compile.Bind(l.Listener), nil) != nil
	})
	if len(asked.Owned) < len(present.asked().Owned) {
		s.note("a listener's address cannot be had", func(tx *txn) { tx.putSetup(present.revisedTo(asked)) })
	}
}

// listeners returns the config's listeners, and then the owners' that clash with none before them.
func (f frame) listeners() []spec.Listener {
	all, _ := f.admitListeners()
	return all
}

func (f frame) admitListeners() (all []spec.Listener, clashes map[*ownedListener]error) {
	if len(f.Owned) == 0 {
		return f.Listeners, nil
	}
	all = slices.Clip(f.Listeners)
	clashes = map[*ownedListener]error{}
	var names []string
	var binds []netip.AddrPort
	take := func(l spec.Listener) { names, binds = append(names, l.Name), append(binds, compile.Bind(l)) }
	take(compile.Exporter(f.Exporter))
	for _, l := range all {
		take(l)
	}
	for i, l := range f.Owned {
		bind := compile.Bind(l.Listener)
		rival := slices.IndexFunc(binds, func(taken netip.AddrPort) bool { return overlap(taken, bind) })
		switch {
		case slices.Contains(names, l.Name):
			clashes[&f.Owned[i]] = errors.New("another listener has its name")
		case rival >= 0:
			clashes[&f.Owned[i]] = fmt.Errorf("the listener %s is on %s already", names[rival], binds[rival])
		default:
			all = append(all, l.Listener)
			take(l.Listener)
		}
	}
	return all, clashes
}

// overlap reports whether one of two addresses would take connections from the other.
func overlap(a, b netip.AddrPort) bool {
	return a.Port() == b.Port() && (a.Addr() == b.Addr() || a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}

// idleListeners describes the stored ones that are not in force: those of one owner or, with "", of all.
func (s *Setup) idleListeners(owner string) (list []spec.Problem) {
	asked := s.asked()
	_, clashes := asked.admitListeners()
	for i, l := range asked.Owned {
		err := fault.WithReason(spec.ReasonConflict, clashes[&asked.Owned[i]])
		isLoaded := func(loaded ownedListener) bool { return sameJSON(loaded, l) }
		if err == nil && s.Refused != nil && !slices.ContainsFunc(s.Owned, isLoaded) {
			err = fault.WithReason(spec.ReasonPortUnavailable, errors.New(s.Reason))
		}
		if err != nil && (owner == "" || owner == l.Owner) {
			list = append(list, rejection{listenerSubject(l.Name), err}.problem(l.Owner))
		}
	}
	return list
}
