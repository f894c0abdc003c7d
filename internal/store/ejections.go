package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file takes out, for a while, the endpoints that fail requests which their peers serve, or are far slower.
// That is each balancer's own finding, as a health check's is, so it raises no revision and no fleet shares it.

const (
	// An ejection lasts firstEjection, and twice as long as the last if that ended less than longestEjection ago.
	firstEjection   = 10 * time.Second
	longestEjection = 5 * time.Minute

	ejectionCause = "outlier detection"
)

// An Ejection never changes.
type Ejection struct {
	Evidence string        `json:"evidence"`
	Length   time.Duration `json:"length"`
	// Until is when it is to end or, once it is Over, when it did.
	Until time.Time `json:"until"`
	Over  bool      `json:"over,omitempty"`
}

func (j *Ejection) String() string {
	return fmt.Sprintf("ejected until %s: %s", prose.Time(j.Until), j.Evidence)
}

// Ejected reports whether it is out for how its requests have fared.
func (e *Endpoint) Ejected() bool { return e.Ejection != nil && !e.Ejection.Over }

// ejects reports whether a service's outliers are to be taken out.
func (v View) ejects(service string) bool {
	return v.hasBackend(service) && compile.Ejects(*v.Service(service), v.Setup().frame().Snippets.Defaults)
}

// A rotation is the endpoints of a service that are meant to share its requests.
// It leaves out those that have yet to pass a first check, and the backups.
type rotation struct {
	serving, ejected []*Endpoint
	size             int
}

func (v View) rotationOf(service string) (r rotation) {
	rows := v.Present(service)
	holders := AddressHolders(rows)
	isChecked := v.Service(service).Health.Type != spec.HealthNone
	for _, e := range rows {
		switch {
		case holders[e.Target] != e || e.Backup || e.Standby || isChecked && e.Health == Unproven:
			continue
		case isChecked && e.Health == Failing:
		case e.Ejected():
			r.ejected = append(r.ejected, e)
		default:
			r.serving = append(r.serving, e)
		}
		r.size++
	}
	return r
}

// spare returns how many more could go out, so that half still serve. It is negative if too many are out.
func (r rotation) spare() int { return len(r.serving) - (r.size+1)/2 }

// ejectOutliers compares the endpoints of each service that has just had traffic.
func (s *Store) ejectOutliers() {
	now, rest := time.Now(), s.meter.Rest()
	v := s.View()
	for _, service := range s.meter.ActiveSince(now.Add(-rest - traffic.Settling)) {
		r := v.rotationOf(service)
		if r.spare() <= 0 || !v.ejects(service) {
			continue
		}
		// A trial judges its new endpoints, by a standard of its own.
		r.serving = slices.DeleteFunc(r.serving, func(e *Endpoint) bool { return v.Trial(service).IsNew(e.Server) })
		figures := s.meter.Of(service)
		peers := make([]traffic.Peer, len(r.serving))
		for i, e := range r.serving {
			peers[i] = traffic.Peer{Series: figures.Servers[e.Server], Since: e.FreshSince().Add(rest)}
		}
		for _, found := range traffic.Outliers(now, peers) {
			s.note(ejectionCause, func(tx *txn) { tx.eject(r.serving[found.Peer], found.Evidence) })
		}
	}
}

// FreshSince returns the time before which its requests say nothing of it as it is now.
func (e *Endpoint) FreshSince() time.Time {
	if e.Since.After(e.Began) {
		return e.Since
	}
	return e.Began
}

// eject takes an endpoint out, unless it has changed since it was judged, or too few would be left.
func (tx *txn) eject(judged *Endpoint, evidence string) {
	if endpoints.Get(tx, judged.Service, judged.ID, judged.Owner) != judged || tx.rotationOf(judged.Service).spare() <= 0 {
		return
	}
	length := firstEjection
	if last := judged.Ejection; last != nil && tx.now.Sub(last.Until) < longestEjection {
		length = min(2*last.Length, longestEjection)
	}
	e := *judged
	e.Ejection = &Ejection{Evidence: evidence, Length: length, Until: tx.now.Add(length)}
	tx.recordOn(&e, spec.KindDown, e.Ejection.String())
	tx.putFinding(&e)
}

// putFinding stores a change of state that nobody has asked for.
func (tx *txn) putFinding(e *Endpoint) {
	e.Since = tx.now
	e.By = ""
	endpoints.Put(tx, e)
	tx.touched.Servers.Add(e.Service)
}

// endEjection lets an endpoint in again. Its next ejection, if it comes soon, is longer.
func (tx *txn) endEjection(old *Endpoint, why string) {
	e := *old
	e.Ejection = &Ejection{Length: old.Ejection.Length, Until: tx.now, Over: true}
	tx.recheckIfSticky(&e)
	if e.Health == Passing || tx.Service(e.Service).Health.Type == spec.HealthNone {
		tx.recordOn(&e, spec.KindUp, "its ejection is over: "+why)
	}
	tx.putFinding(&e)
}

// recheckIfSticky is for the end of an ejection. With a sticky cookie, the endpoint has been in maintenance, and unchecked.
func (v View) recheckIfSticky(e *Endpoint) {
	if v.Service(e.Service).Sticky.Cookie != "" {
		e.Health = Unproven
	}
}

// endEjectionsDue ends those whose time is up.
func (tx *txn) endEjectionsDue() {
	for _, e := range endpoints.List(tx, byEjection) {
		if !e.Ejection.Until.After(tx.now) {
			tx.endEjection(e, "it is tried again")
		}
	}
}

// keepHalfServing ends the ejections that a change has made too many, or has turned off.
func (tx *txn) keepHalfServing() {
	var services []string
	for e := range endpoints.All(tx, byEjection) {
		if tx.touched.Settings || tx.touched.Servers.Has(e.Service) || tx.touched.Services.Has(e.Service) {
			services = append(services, e.Service)
		}
	}
	for _, service := range slices.Compact(services) {
		if !tx.ejects(service) {
			for _, e := range endpoints.List(tx, byEjection, service) {
				tx.endEjection(e, "eject is off")
			}
		}
		r := tx.rotationOf(service)
		for _, e := range r.ejected[:min(max(-r.spare(), 0), len(r.ejected))] {
			tx.endEjection(e, "fewer than half would serve without it")
		}
	}
}
