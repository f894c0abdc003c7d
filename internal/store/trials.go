package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// A Trial gives the endpoints that have come to a service since it began only a share of the requests. It never changes.
type Trial struct {
	Service string `json:"service"`
	// Old has, in order, the servers that the service had then. Each member of a fleet notes its own.
	Old     []string `json:"old"`
	Percent int      `json:"percent"`
	Deploy  string   `json:"deploy"`
	// Shared is when the new endpoints first got a share.
	Shared time.Time `json:"shared,omitzero"`
	Until  time.Time `json:"until"`
}

// Trial returns the one that a service is in, or nil.
func (v View) Trial(service string) *Trial { return trials.Get(v, service) }

// IsNew reports whether a server is on trial. The trial may be nil.
func (t *Trial) IsNew(server string) bool {
	if !t.Divides() {
		return false
	}
	_, isOld := slices.BinarySearch(t.Old, server)
	return !isOld
}

var errNoTrial = errors.New("its trial has run out, or another deploy has taken it over")

// checkTurn refuses to begin a trial beside another deploy's. The step may be nil.
// It is no part of the step, since the members of a fleet may differ on whether a lease has run out.
func (v View) checkTurn(step *replica.TrialStep) error {
	if step == nil || step.Action != replica.BeginTrial {
		return nil
	}
	if t := v.Trial(step.Service); t != nil && t.Deploy != step.Deploy {
		const format = "another deploy of %s is under way: interrupt that first or, if it was killed, try again in %s"
		return fmt.Errorf(format, step.Service, max(time.Until(t.Until).Round(time.Second), 0)+time.Second)
	}
	return nil
}

func (tx *txn) stepTrial(step replica.TrialStep) error {
	old := tx.Trial(step.Service)
	if step.Action == replica.BeginTrial {
		tx.beginTrial(step)
		return nil
	}
	if old == nil || old.Deploy != step.Deploy {
		if step.Action == replica.ShareTrial && step.Percent < replica.Whole {
			return errNoTrial
		}
		return nil
	}

	t := *old
	t.Until = tx.now.Add(replica.TrialLease)
	switch step.Action {
	case replica.ShareTrial:
		if t.Shared.IsZero() {
			t.Shared = tx.now
		}
		tx.putTrial(&t, step.Percent)
	case replica.RenewTrial:
		trials.Put(tx, &t)
	default:
		tx.endTrial(old)
	}
	return nil
}

func (tx *txn) beginTrial(step replica.TrialStep) {
	t := Trial{Service: step.Service, Deploy: step.Deploy, Until: tx.now.Add(replica.TrialLease)}
	for _, e := range tx.Present(step.Service) {
		if !slices.Contains(step.Untried, e.ID) {
			t.Old = append(t.Old, e.Server)
		}
	}
	slices.Sort(t.Old)
	tx.putTrial(&t, step.Percent)
}

func (tx *txn) putTrial(t *Trial, percent int) {
	before := tx.Trial(t.Service)
	t.Percent = percent
	trials.Put(tx, t)
	tx.noteTrial(t.Service, before, t)
}

func (tx *txn) endTrial(t *Trial) {
	trials.Delete(tx, t)
	tx.noteTrial(t.Service, t, nil)
}

// Divides reports whether it gives the new endpoints only a share. It may be nil.
func (t *Trial) Divides() bool { return t != nil && t.Percent < replica.Whole }

func (tx *txn) noteTrial(service string, before, now *Trial) {
	tx.revised = true
	if !before.Divides() && !now.Divides() {
		return
	}
	message := "its trial is over"
	if now.Divides() {
		message = fmt.Sprintf("its new endpoints are on trial, with %d%% of its requests", now.Percent)
	}
	tx.touched.Servers.Add(service)
	tx.record(spec.Record{Kind: spec.KindChanged, Service: service, Message: message})
}

// endWhatHasRunOut ends the ejections and the trials whose time is up.
func (s *Store) endWhatHasRunOut() {
	if v := s.View(); endpoints.First(v, byEjection) == nil && trials.First(v, primary) == nil {
		return
	}
	s.note("", func(tx *txn) {
		tx.endEjectionsDue()
		for _, t := range trials.List(tx, primary) {
			if !t.Until.After(tx.now) {
				tx.endTrial(t)
			}
		}
	})
}

const maxWeight = 256

// weigh gives the new servers their share. With no old one to take the rest, it leaves them as they are.
func (t *Trial) weigh(servers []render.Server) {
	var old, fresh []*render.Server
	var oldSum, freshSum float64
	for i := range servers {
		switch s := &servers[i]; {
		case s.Admin != render.Ready || s.Weight == 0 || s.Backup:
		case t.IsNew(s.Name):
			fresh = append(fresh, s)
			freshSum += float64(s.Weight)
		case !s.Down:
			old = append(old, s)
			oldSum += float64(s.Weight)
		}
	}
	if len(old) == 0 || len(fresh) == 0 {
		return
	}

	// The old weights stay if the new ones can then be whole numbers that HAProxy takes.
	factor := oldSum / freshSum * float64(t.Percent) / float64(100-t.Percent)
	byWeight := func(a, b *render.Server) int { return a.Weight - b.Weight }
	lightest := factor * float64(slices.MinFunc(fresh, byWeight).Weight)
	heaviest := max(factor*float64(slices.MaxFunc(fresh, byWeight).Weight), float64(slices.MaxFunc(old, byWeight).Weight))
	scale := 1.0
	if t.Percent > 0 {
		const fineEnough = 4
		scale = min(max(fineEnough/lightest, 1), maxWeight/heaviest)
	}
	for _, s := range old {
		s.Weight = max(int(math.Round(float64(s.Weight)*scale)), 1)
	}
	for _, s := range fresh {
		s.Weight = max(int(math.Round(float64(s.Weight)*scale*factor)), min(t.Percent, 1))
	}
}
