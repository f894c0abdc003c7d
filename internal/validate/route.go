package validate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// maxNamed bounds the choices that a message lists.
const maxNamed = 20

const maxShareWeight = 10_000

// Route checks a route of a service with the given mode. With nil listeners, it does not check it against them.
func Route(r spec.Route, listeners route.Listeners, mode render.Mode) error {
	var f fault.List
	f.Add("id", valid.Label(r.ID))
	if year := r.Created.Year(); !r.Created.IsZero() && (year < 1971 || year > 2200) {
		f.Add("created", fmt.Errorf("the year %d is not from 1971 to 2200", year))
	}
	f.Add("match", valid.OneOf(r.Match, spec.Prefix, spec.Exact, spec.Regex))
	f.Add("", compile.Match(r).Validate())
	if len(f) == 0 {
		f.Add("", checkPathChange(r.Rules, compile.Match(r)))
	}
	f.Add("", checkSplit(r.Split))
	f.Add("timeouts.response", valid.Duration(r.Timeouts.Response))
	if mode == render.TCP && r.Timeouts.Response != 0 {
		f.Add("timeouts.response", errors.New("needs HTTP: set the service's timeouts.tunnel"))
	}
	f.Add("", checkRules(r.Rules, mode))
	if listeners != nil {
		f.Add("listener", checkRouteListener(r, listeners, mode))
	}
	return f.Err()
}

func checkRouteListener(r spec.Route, listeners route.Listeners, mode render.Mode) error {
	if on := listeners.For(r.Listener); len(on) > 0 {
		l := on[0]
		l.Name = valid.AsLabel(l.Name) // for the message: the listener may have faults of its own
		l.Protocol = valid.AsLabel(l.Protocol)
		return l.Admits(compile.Match(r), mode)
	}
	if r.Listener == "" {
		return fault.WithReason(spec.ReasonNoListener, errors.New("is required, since the config has no HTTP listener"))
	}
	var names []string
	for _, l := range listeners[:min(len(listeners), maxNamed)] {
		names = append(names, valid.AsLabel(l.Name))
	}
	if len(listeners) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(listeners)-maxNamed))
	}
	others := cmp.Or(strings.Join(names, ", "), "none")
	return fault.WithReason(spec.ReasonNoListener, fmt.Errorf("there is no listener %.300q: there is %s", r.Listener, others))
}

func checkSplit(split []spec.Share) error {
	var f fault.List
	total := 0
	for i, share := range split {
		total += share.Weight
		f.AddAt("split", i, fault.In("service", valid.Name(share.Service)))
		if share.Weight < 0 || share.Weight > maxShareWeight {
			f.AddAt("split", i, fault.In("weight", fmt.Errorf("%d is not from 0 to %d", share.Weight, maxShareWeight)))
		}
	}
	if len(split) > rules.MaxShares {
		f.Add("split", fmt.Errorf("%d services are past the limit of %d", len(split), rules.MaxShares))
	}
	if len(split) > 0 && total == 0 {
		f.Add("split", errors.New("every weight is 0"))
	}
	return f.Err()
}

// checkTwins refuses routes that take the same requests, and have restrictions that cannot be merged.
func checkTwins(routes []spec.Route) error {
	var f fault.List
	restricted := map[string][]spec.Route{}
	for i, r := range routes {
		if !r.Restricts() {
			continue
		}
		key := compile.Match(r).Key()
		clashes := func(twin spec.Route) bool {
			return (r.Listener == twin.Listener || r.Listener == "" || twin.Listener == "") && restrict.Clash(r.Rules, twin.Rules)
		}
		if slices.ContainsFunc(restricted[key], clashes) {
			f.AddAt("routes", i, errors.New("an earlier route takes the same requests, with another basic_auth, "+
				"forward_auth or rate_limit: keep one of the two"))
		}
		restricted[key] = append(restricted[key], r)
	}
	return f.Err()
}
