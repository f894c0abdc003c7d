package lb

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/resolve"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
)

// Snapshot is all that one owner wants.
type Snapshot struct {
	Services     []Service     `json:"services"`
	Certificates []Certificate `json:"certificates,omitempty"`
	// Notes tell of what the owner saw, and did not act on.
	Notes []Note `json:"-"`
	// Incomplete is why a [Source] could not see everything, and raises
	// source-failing. What it had before it last started or failed, and has not
	// reported since, then stays.
	Incomplete error `json:"-"`
	// Caller and Cause say who made the change and why, for the [Record].
	Caller string `json:"-"`
	Cause  string `json:"-"`
}

// Note tells why something is not balanced, or not as its owner was asked to. [Controller.Explain] shows it.
type Note struct {
	// Service and ID name what it is about. Either may be empty.
	Service, ID string
	Message     string
	// Fault makes it a [ProblemRejected] as well.
	Fault bool
}

func (n Note) subject() string { return valid.AsLabel(strings.Trim(n.Service+"/"+n.ID, "/")) }

// Validate reports every fault that the snapshot has in itself, each as a
// [*FieldError]. Whether its routes fit the listeners is checked when it is applied.
func (s Snapshot) Validate() error {
	return validateServices(s.Services, nil)
}

func addressesOf(services []Service) []string {
	var addresses []string
	for _, s := range services {
		for _, e := range s.Endpoints {
			addresses = append(addresses, e.Address)
		}
	}
	return addresses
}

// A rejection is a part of a snapshot that was left out.
type rejection struct {
	subject string
	err     error
}

func (r rejection) problem(owner string) Problem {
	return Problem{Kind: ProblemRejected, Subject: r.subject, Message: "from " + owner + ": " + escape.Line(r.err.Error())}
}

// refusedAgain is the rejection of what HAProxy has refused before. The store shows that problem already.
type refusedAgain struct{ error }

// replace makes an owner's rows match its services, but leaves the keptRows
// rows. It touches only what differs, and returns what it rejected.
func (tx *txn) replace(owner string, services []Service, names resolve.Answers, keptRows set.Set[rowName]) []rejection {
	tx.touched.Owner = owner
	var rejected []rejection
	listed := make(set.Set[string], len(services))
	services = slices.DeleteFunc(slices.Clone(services), func(s Service) bool {
		err := valid.Name(s.Name)
		if err == nil && !listed.Add(s.Name) {
			err = errors.New("is there twice")
		}
		if err != nil {
			rejected = append(rejected, rejection{valid.AsLabel(s.Name), &FieldError{Field: "name", Err: err}})
		}
		return err != nil
	})
	for _, d := range definitions.List(tx, byOwner, owner) {
		if name := d.Service.Name; !listed.Has(name) {
			tx.replaceEndpoints(owner, Service{Name: name}, nil, keptRows)
			if !keptRows.Has(rowName{service: name}) && !slices.ContainsFunc(tx.present(name), func(e *endpoint) bool { return e.Owner == owner }) {
				tx.undefine(d)
			}
		}
	}
	for _, s := range services {
		if !keptRows.Has(rowName{service: s.Name}) {
			if err := tx.defineWhatIsSound(owner, s); err != nil {
				rejected = append(rejected, rejection{s.Name, err})
			}
		}
		rejected = append(rejected, tx.replaceEndpoints(owner, s, names, keptRows)...)
	}
	return rejected
}

// defineWhatIsSound defines a service, less its faults. In the place of bad
// routes, it keeps those that the service had and no longer lists. With bad
// settings, it keeps all that it had.
func (tx *txn) defineWhatIsSound(owner string, s Service) error {
	listeners := tx.settings().askedListeners()
	old := definitions.Get(tx, s.Name, owner)
	validate := func() error {
		if s.Snippet != "" && tx.isSource(owner) && !tx.settings().SourceOptions[owner].AllowSnippets {
			return &FieldError{Field: "snippet", Err: errors.New("this source is not allowed snippets")}
		}
		return s.validate(listeners)
	}
	fault := validate()
	if fault == nil {
		if old != nil && old.StandIns.For != nil {
			mended := *old
			mended.StandIns, old = standIns{}, &mended
			definitions.Put(tx, old)
		}
		tx.define(owner, s)
		if old != nil && old.Refused != nil && definitions.Get(tx, s.Name, owner) == old {
			return refusedAgain{errors.New(old.Reason)}
		}
		return nil
	}
	var kept standIns
	s.Routes, kept = s.soundRoutes(old, listeners)
	if validate() == nil {
		tx.define(owner, s)
		if d := *definitions.Get(tx, s.Name, owner); !sameJSON(d.StandIns, kept) {
			d.StandIns = standIns{}
			must(d, json.Unmarshal(must(json.Marshal(kept)), &d.StandIns)) // a copy that shares nothing with the caller's
			definitions.Put(tx, &d)
			tx.revised = true
		}
	} else if old == nil {
		tx.putDefinition(nil, &definition{Owner: owner, Service: Service{Name: s.Name}, Void: true, Since: tx.next})
	}
	return fault
}

// standIns are the old routes that are kept in the place of some bad ones.
type standIns struct {
	For    []Route `json:"for"`
	Routes []Route `json:"routes"`
}

// soundRoutes returns a service's good routes, and those that it had and no longer lists.
// While the bad ones stay the same, no further route is taken for one that they replace.
func (s Service) soundRoutes(old *definition, listeners route.Listeners) (routes []Route, in standIns) {
	mode := s.mode(listeners)
	for _, r := range s.Routes {
		if r.validate(listeners, mode) == nil {
			routes = append(routes, r)
		} else {
			in.For = append(in.For, r)
		}
	}
	if old == nil || old.Void {
		return routes, in
	}
	candidates := old.Service.Routes
	if sameJSON(old.StandIns.For, in.For) {
		candidates = slices.DeleteFunc(slices.Clone(old.StandIns.Routes), func(r Route) bool { return !slices.ContainsFunc(old.Service.Routes, r.same) })
	}
	for _, kept := range candidates {
		if !slices.ContainsFunc(routes, kept.same) && kept.validate(listeners, mode) == nil {
			routes = append(routes, kept)
			in.Routes = append(in.Routes, kept)
		}
	}
	return routes, in
}

func (tx *txn) replaceEndpoints(owner string, s Service, names resolve.Answers, keptRows set.Set[rowName]) []rejection {
	var rejected []rejection
	listed := make(set.Set[string], len(s.Endpoints))
	for _, e := range s.Endpoints {
		listed.Add(e.ID)
	}
	for _, old := range tx.present(s.Name) {
		if e := *old; e.Owner == owner && !listed.Has(e.ID) && !keptRows.Has(rowName{service: s.Name, id: e.ID}) {
			tx.remove(&e)
			tx.put(old, &e)
		}
	}
	for _, e := range s.Endpoints {
		if e.Address == "" && e.Phase == PhaseStopped {
			old := endpoints.Get(tx, s.Name, e.ID, owner)
			if old == nil || old.Removed {
				continue
			}
			e.Address = old.Address
		}
		err := e.validate()
		if err == nil && !listed.Has(e.ID) {
			err = &FieldError{Field: "id", Err: errors.New("is there twice")}
		}
		delete(listed, e.ID)
		if err != nil {
			rejected = append(rejected, rejection{s.Name + "/" + valid.AsLabel(e.ID), err})
		} else {
			tx.report(owner, s.Name, e, names)
		}
	}
	return rejected
}

func (p Phase) ending() bool { return p == PhaseDraining || p == PhaseStopped }

// report applies what a snapshot says of one endpoint. It acts on what differs
// from the last report, so that a repeat undoes no event that came between.
func (tx *txn) report(owner, service string, said Endpoint, names resolve.Answers) {
	stored, e := tx.endpointToEdit(service, said.ID, owner)
	e.Node = said.Node
	e.Backup = said.Backup
	e.Weight = cmp.Or(said.Weight, defaultWeight)
	_ = e.locate(said.Address, names) // shown as its reason, and tried again

	var returned string
	switch {
	case said.Run != e.Reported && said.Run != e.Run && said.Run != "":
		e.Run = said.Run
		returned = "it has a new run, " + said.Run
	case said.Phase == PhaseRunning && e.Phase == PhaseUnready && e.Lapsed:
		returned = "it was unready, and is ready"
	case !said.Phase.ending() && e.Phase.ending() && !e.live():
		returned = "it was " + string(e.Phase) + ", and is running"
	}
	changed := said.Phase != e.Phase || returned != ""
	aged := changed && returned == "" && stored != nil && !stored.Removed
	e.Reported = said.Run
	e.Phase = said.Phase
	e.Reason = valid.AsLabel(said.Reason)
	tx.admit(stored, e, returned)
	switch {
	case aged && said.Phase == PhaseUnready:
		e.Lapsed = true
		tx.recordOn(e, KindUnready, e.Reason)
	case aged && said.Phase == PhaseRunning && stored.Phase == PhaseUnready:
		tx.recordOn(e, KindReady, "")
	case changed && said.Phase == PhaseDraining:
		tx.drain(e, 0, false)
	case changed && said.Phase == PhaseStopped:
		tx.stop(e)
	}
	if stored == nil || *e != *stored {
		tx.put(stored, e)
	}
}
