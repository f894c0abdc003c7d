package admin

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

func (f Filter) takes(r lb.Record) bool {
	switch {
	case r.Kind == lb.KindLost:
		return true
	case r.Time.Before(f.Since), !f.Until.IsZero() && r.Time.After(f.Until), f.Owner != "" && r.Owner != f.Owner:
		return false
	case f.Service == "":
		return true
	case r.Service != "":
		return r.Service == f.Service && (f.ID == "" || r.ID == "" || r.ID == f.ID)
	case r.Kind == lb.KindReloaded || r.Kind == lb.KindStarted: // these touch every service
		return true
	}
	// A problem, or a rejection, has its subject among its first words.
	words := strings.Fields(r.Message)
	return slices.ContainsFunc(words[:min(len(words), 2)], func(word string) bool {
		service, id, _ := strings.Cut(strings.TrimSuffix(word, ":"), "/")
		return service == f.Service && (f.ID == "" || id == "" || id == f.ID)
	})
}

func (f Filter) query() url.Values {
	query := selectorQuery(lb.Selector{Service: f.Service, ID: f.ID, Owner: f.Owner})
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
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
	for name, t := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		if q.Has(name) {
			if *t, err = time.Parse(time.RFC3339, q.Get(name)); err != nil {
				return f, badRequest("%s: %.60q is not a time such as 2026-01-02T15:04:05Z", name, q.Get(name))
			}
		}
	}
	if q.Has("last") {
		f.Last, err = strconv.Atoi(q.Get("last"))
		if err != nil || f.Last < 0 {
			return f, badRequest("last: %.60q is not a count", q.Get("last"))
		}
	}
	return f, nil
}
