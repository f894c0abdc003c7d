package store

import (
	"errors"
	"slices"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/htpasswd"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file refuses the requests that a restriction was meant for, while that restriction cannot be put in force.

// denyAllRoutes returns a closed route for each asked one that has a restriction which the staying routes lack.
func (tx *txn) denyAllRoutes(asked, staying []spec.Route, isSound func(spec.Route) bool) (closed []spec.Route) {
	for _, r := range asked {
		covers := func(old spec.Route) bool {
			return old.Host == r.Host && old.Path == r.Path && !tx.addsRestriction(r.Rules, old.Rules)
		}
		if !r.Restricts() || slices.ContainsFunc(staying, covers) {
			continue
		}
		c, ok := restrict.Close(r, isSound)
		isClosedAlready := slices.ContainsFunc(staying, func(old spec.Route) bool {
			return restrict.SameRequests(c, old) && restrict.IsClosed(old.Rules)
		})
		if ok && !isClosedAlready {
			closed = append(closed, c)
		}
	}
	return closed
}

// closeWhereNeeded returns the last good version of a service, closed where a bad one asks for more,
// and whether that is anywhere.
func (tx *txn) closeWhereNeeded(s, asked spec.Service, isSound func(spec.Route) bool) (spec.Service, bool) {
	closed := tx.denyAllRoutes(asked.Routes, s.Routes, isSound)
	s.Routes = slices.Concat(s.Routes, closed)
	if tx.addsRestriction(asked.Rules, s.Rules) {
		s.Allow = spec.Nobody()
		return s, true
	}
	return s, len(closed) > 0
}

// addsRestriction reports whether some rules have a kind of restriction or a rule set that the old ones lack,
// or a list of addresses or users that has lost its last entry.
func (tx *txn) addsRestriction(r, old spec.Rules) bool {
	if restrict.IsClosed(old) {
		return false
	}
	had := restrictionKeys(old)
	isNew := func(key string) bool { return !slices.Contains(had, key) }
	isNewSet := func(name string) bool { return !slices.Contains(old.Use, name) }
	return slices.ContainsFunc(restrictionKeys(r), isNew) || slices.ContainsFunc(r.Use, isNewSet) ||
		r.HasEmptyAllow() || tx.hasNoUsers(r.BasicAuth)
}

func restrictionKeys(r spec.Rules) []string { return compile.Keys(r.Restrictions()) }

// hasNoUsers is false for a file that could not be read.
func (tx *txn) hasNoUsers(a *spec.BasicAuth) bool {
	return a != nil && len(a.Users) == 0 && (a.File == "" || errors.Is(tx.unreadUsers[a.File], htpasswd.ErrNoUsers))
}
