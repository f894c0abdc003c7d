package store

import (
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// A Review remembers the problems of the last look, and those that have been recorded.
type Review struct{ Seen, Recorded set.Set[problemKey] }

// Look returns a record for each problem that has now lasted through two looks, and for each that has ended.
func (r *Review) Look(problems []spec.Problem) (news []spec.Record) {
	var now set.Set[problemKey]
	for _, p := range problems {
		key := problemKey{kind: p.Kind, subject: p.Subject}
		now.Add(key)
		if r.Seen.Has(key) && !r.Recorded.Has(key) {
			r.Recorded.Add(key)
			news = append(news, key.began(p.Message))
		}
	}
	for key := range r.Recorded {
		if !now.Has(key) {
			delete(r.Recorded, key)
			news = append(news, key.ended())
		}
	}
	r.Seen = now
	return news
}
