package spec

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
)

// restrictions are the fields of Rules that have the tag `rule:"restriction"`.
var restrictions = slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[Rules]()), func(f reflect.StructField) bool {
	return f.Tag.Get("rule") != "restriction"
})

// Restrictions returns just the rules that refuse requests. Use is among them, since any set may.
func (r Rules) Restrictions() Rules {
	var only Rules
	from, to := reflect.ValueOf(&r).Elem(), reflect.ValueOf(&only).Elem()
	for _, f := range restrictions {
		to.FieldByIndex(f.Index).Set(from.FieldByIndex(f.Index))
	}
	if len(r.Deny) == 0 {
		only.Deny = nil
	}
	if len(r.Use) == 0 {
		only.Use = nil
	}
	if r.hasLimit() && len(r.Unlimited) > 0 {
		only.Unlimited = r.Unlimited
	}
	return only
}

func (r Rules) hasLimit() bool { return r.RateLimit != nil || r.MaxConnections != 0 }

// Restricts reports whether there is any restriction, be it valid or not.
func (r Rules) Restricts() bool { return !reflect.ValueOf(r.Restrictions()).IsZero() }

// Merge returns the rules for requests that both r and other apply to, so that neither is a way around the other.
//
// The restrictions of both hold. Two of one kind that have nothing in common, such as two login
// servers, let [Nobody] in. For any other rule that both have, r wins. Merge changes neither.
func (r Rules) Merge(other Rules) Rules {
	r = r.withRestrictionsOf(other)
	r.CORS = cmp.Or(r.CORS, other.CORS)
	if len(r.ServerNames) == 0 {
		r.ServerNames = other.ServerNames
	}
	r.RedirectHTTPS = r.RedirectHTTPS || other.RedirectHTTPS
	changesPath := r.StripPrefix || r.Rewrite.Path != "" || r.Rewrite.Prefix != ""
	otherBlocks := other.Respond != nil && other.Respond.Status >= 400
	if !r.Answers() && (!changesPath || otherBlocks) {
		r.Redirect = other.Redirect
		r.Respond = other.Respond
	}
	if !changesPath {
		r.StripPrefix = other.StripPrefix
		r.Rewrite.Path = other.Rewrite.Path
		r.Rewrite.Prefix = other.Rewrite.Prefix
	}
	r.Rewrite.Host = cmp.Or(r.Rewrite.Host, other.Rewrite.Host)

	r.RequestHeaders = overlay(r.RequestHeaders, other.RequestHeaders, strings.EqualFold)
	r.ResponseHeaders = overlay(r.ResponseHeaders, other.ResponseHeaders, strings.EqualFold)
	r.AddRequestHeaders = overlay(r.AddRequestHeaders, other.AddRequestHeaders, strings.EqualFold)
	r.AddResponseHeaders = overlay(r.AddResponseHeaders, other.AddResponseHeaders, strings.EqualFold)
	sameStatus := func(a, b int) bool { return a == b }
	r.ErrorPages = overlay(r.ErrorPages, other.ErrorPages, sameStatus)
	r.ErrorPageFiles = overlay(r.ErrorPageFiles, other.ErrorPageFiles, sameStatus)
	return r
}

func (r Rules) withRestrictionsOf(other Rules) Rules {
	r.Allow = commonClients(r.Allow, other.Allow)
	r.Unlimited = unlimitedByBoth(r, other)
	r.Deny = union(r.Deny, other.Deny)
	r.Use = setsOfBoth(r.Use, other.Use)
	for _, f := range restrictions { // of two numbers, the lower limit holds
		ours, theirs := reflect.ValueOf(&r).Elem().FieldByIndex(f.Index), reflect.ValueOf(other).FieldByIndex(f.Index)
		if ours.CanInt() {
			ours.SetInt(min(cmp.Or(ours.Int(), theirs.Int()), cmp.Or(theirs.Int(), ours.Int())))
		}
	}

	var haveUsers, oneLoginServer, countAlike bool
	r.BasicAuth, haveUsers = stricter(r.BasicAuth, other.BasicAuth, BasicAuth.commonUsers)
	r.ForwardAuth, oneLoginServer = stricter(r.ForwardAuth, other.ForwardAuth, ForwardAuth.bothHeaders)
	r.RateLimit, countAlike = stricter(r.RateLimit, other.RateLimit, RateLimit.lowerRate)
	if !haveUsers || !oneLoginServer || !countAlike {
		r.Allow = Nobody()
	}
	return r
}

// unlimitedByBoth returns the clients that the limits of neither count.
func unlimitedByBoth(r, other Rules) []string {
	switch {
	case !r.hasLimit() && (other.hasLimit() || len(r.Unlimited) == 0):
		return other.Unlimited
	case !other.hasLimit():
		return r.Unlimited
	case len(r.Unlimited) == 0 || len(other.Unlimited) == 0:
		return nil
	default:
		return commonClients(r.Unlimited, other.Unlimited)
	}
}

// setsOfBoth puts the winner's sets last, where their rules win.
func setsOfBoth(winner, other []string) []string {
	all := union(winner, other)
	if len(all) == len(winner) {
		return winner
	}
	return slices.Concat(all[len(winner):], winner)
}

// commonClients returns the allow-list for the clients that two lists both let in. A nil list lets all in.
func commonClients(a, b []string) []string {
	switch {
	case a != nil && len(a) == 0, b != nil && len(b) == 0:
		return Nobody()
	case b == nil || slices.Equal(a, b):
		return a
	case a == nil:
		return b
	}
	ours, _ := ParseRanges(a) // a list that is not valid has no client
	theirs, _ := ParseRanges(b)
	common := slices.Concat(within(ours, theirs), within(theirs, ours))
	if len(common) == 0 {
		return Nobody()
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// within returns the ranges in some that lie within one of the others.
func within(some, others []netip.Prefix) []string {
	var inside []string
	for _, p := range some {
		covers := func(other netip.Prefix) bool { return other.Bits() <= p.Bits() && other.Overlaps(p) }
		if slices.ContainsFunc(others, covers) {
			inside = append(inside, p.Masked().String())
		}
	}
	return inside
}

// stricter merges two restrictions of one kind, of which either may be nil.
// If they cannot be merged, it returns the first, and false.
func stricter[T any](a, b *T, merge func(a, b T) (T, bool)) (*T, bool) {
	if a == nil || b == nil || reflect.DeepEqual(a, b) {
		return cmp.Or(a, b), true
	}
	if both, ok := merge(*a, *b); ok {
		return &both, true
	}
	return a, false
}

func (a BasicAuth) commonUsers(other BasicAuth) (BasicAuth, bool) {
	a.Users = slices.DeleteFunc(slices.Clone(a.Users), func(line string) bool { return !slices.Contains(other.Users, line) })
	return a, len(a.Users) > 0
}

func (a ForwardAuth) bothHeaders(other ForwardAuth) (ForwardAuth, bool) {
	a.CopyHeaders = union(a.CopyHeaders, other.CopyHeaders)
	return a, a.Service == other.Service && a.Path == other.Path && a.URL == other.URL
}

// lowerRate returns a limit that keeps to both. If neither does, that is the fewer requests in the longer period.
func (l RateLimit) lowerRate(other RateLimit) (RateLimit, bool) {
	countAlike := strings.EqualFold(l.Header, other.Header)
	switch {
	case l.keepsTo(other):
		return l, countAlike
	case other.keepsTo(l):
		return other, countAlike
	default:
		return RateLimit{Requests: min(l.Requests, other.Requests), Per: max(l.Per, other.Per), Header: l.Header}, countAlike
	}
}

// keepsTo reports whether a limit allows neither a larger burst nor a higher rate than another.
func (l RateLimit) keepsTo(other RateLimit) bool {
	rate := func(l RateLimit) float64 { return float64(l.Requests) / cmp.Or(l.Per, time.Second).Seconds() }
	return l.Requests <= other.Requests && rate(l) <= rate(other)
}

// union returns a list, followed by the items of another that it lacks. It changes neither.
func union(list, more []string) []string {
	if len(more) == 0 {
		return list
	}
	has := map[string]bool{}
	for _, item := range list {
		has[item] = true
	}
	list = slices.Clip(list)
	for _, item := range more {
		if !has[item] {
			has[item] = true
			list = append(list, item)
		}
	}
	return list
}

// overlay returns the entries of top, and those of under whose keys are not the same as any of top's.
func overlay[K comparable](top, under map[K]string, same func(a, b K) bool) map[K]string {
	if len(under) == 0 {
		return top
	}
	both := maps.Clone(under)
	for key, value := range top {
		maps.DeleteFunc(both, func(other K, _ string) bool { return same(key, other) })
		both[key] = value
	}
	return both
}
