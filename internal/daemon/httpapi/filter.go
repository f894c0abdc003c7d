package httpapi

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lbctl/lbctl/lb"
)

// Filter picks records. The zero value takes all that are kept.
type Filter struct {
	Service, ID, Owner string
	Since, Until       time.Time
	// Last, if not 0, is the most to take from the past.
	Last   int
	Follow bool
}

func (f Filter) matches(r lb.Record) bool {
	switch {
	case r.Kind == lb.KindLost:
		return true
	case r.Time.Before(f.Since), !f.Until.IsZero() && r.Time.After(f.Until):
		return false
	case f.Owner != "" && r.Owner != f.Owner:
		return false
	case f.Service == "":
		return true
	case r.Service != "":
		return f.matchesSubject(r.Service, r.ID)
	case r.Kind == lb.KindReloaded || r.Kind == lb.KindStarted: // these touch every service
		return true
	}
	// A problem, or a rejection, has its subject among its first words.
	words := strings.Fields(r.Message)
	return slices.ContainsFunc(words[:min(len(words), 2)], func(word string) bool {
		service, id, _ := strings.Cut(strings.TrimSuffix(word, ":"), "/")
		return f.matchesSubject(service, id)
	})
}

// matchesSubject takes an empty id, here or in the filter, for the whole service.
func (f Filter) matchesSubject(service, id string) bool {
	return service == f.Service && (f.ID == "" || id == "" || id == f.ID)
}

func (f Filter) query() url.Values {
	query := selectorQuery(lb.Selector{Service: f.Service, ID: f.ID, Owner: f.Owner})
	if !f.Since.IsZero() {
		query.Set("since", f.Since.Format(time.RFC3339Nano))
	}
	if !f.Until.IsZero() {
		query.Set("until", f.Until.Format(time.RFC3339Nano))
	}
	query.Set("last", strconv.Itoa(f.Last))
	query.Set("follow", strconv.FormatBool(f.Follow))
	return query
}

func filterFrom(q url.Values) (f Filter, err error) {
	f = Filter{
		Service: q.Get("service"),
		ID:      q.Get("id"),
		Owner:   q.Get("owner"),
		Follow:  q.Has("follow") && q.Get("follow") != "false",
	}
	if f.Since, err = timeParameter(q, "since"); err != nil {
		return f, err
	}
	if f.Until, err = timeParameter(q, "until"); err != nil {
		return f, err
	}
	if q.Has("last") {
		f.Last, err = strconv.Atoi(q.Get("last"))
		if err != nil || f.Last < 0 {
			return f, badRequest("last: %.60q is not a count", q.Get("last"))
		}
	}
	return f, nil
}

// timeParameter returns the zero time if the query lacks it.
func timeParameter(q url.Values, name string) (time.Time, error) {
	if !q.Has(name) {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, q.Get(name))
	if err != nil {
		return t, badRequest("%s: %.60q is not a time such as 2026-01-02T15:04:05Z", name, q.Get(name))
	}
	return t, nil
}
