package spec_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb/spec"
)

func TestMergeKeepsTheRestrictionsOfBoth(t *testing.T) {
	type rules = spec.Rules
	allow := func(list ...string) rules { return rules{Allow: append([]string{}, list...)} }
	users := func(lines ...string) rules { return rules{BasicAuth: &spec.BasicAuth{Users: lines}} }
	ask := func(service string, copied ...string) rules {
		return rules{ForwardAuth: &spec.ForwardAuth{Service: service, CopyHeaders: copied}}
	}
	rate := func(per time.Duration, header string) rules {
		return rules{RateLimit: &spec.RateLimit{Requests: 1, Per: per, Header: header}}
	}
	for name, tc := range map[string]struct{ a, b, want rules }{
		"none":               {rules{}, rules{Deny: []string{}}, rules{}},
		"a range in a range": {allow("10.0.0.0/8"), allow("10.1.0.0/16", "192.0.2.1"), allow("10.1.0.0/16")},
		"an empty list":      {allow(), rules{}, rules{Allow: spec.Nobody()}},
		"no common client":   {allow("10.0.0.0/8"), allow("192.0.2.1"), rules{Allow: spec.Nobody()}},
		"a bad range":        {allow("10.0.0.0/8"), allow("everyone"), rules{Allow: spec.Nobody()}},
		"the smaller body":   {rules{MaxBody: 9}, rules{MaxBody: 5}, rules{MaxBody: 5}},
		"common users":       {users("a:1", "b:2"), users("b:2", "a:3"), users("b:2")},
		"a burst and a quota": {
			rules{RateLimit: &spec.RateLimit{Requests: 5}}, rules{RateLimit: &spec.RateLimit{Requests: 9000, Per: time.Hour}},
			rules{RateLimit: &spec.RateLimit{Requests: 5, Per: time.Hour}},
		},
		"the lower rate": {rate(time.Second, ""), rate(time.Hour, ""), rate(time.Hour, "")},
	} {
		assert.Equal(t, tc.want, tc.a.Merge(tc.b).Restrictions(), name)
		assert.Equal(t, tc.want, tc.b.Merge(tc.a).Restrictions(), name)
	}
	assert.Equal(t, ask("login", "A", "B"), ask("login", "A").Merge(ask("login", "B")))
	assert.Equal(t, []string{"10.0.0.1", "10.0.0.2"}, rules{Deny: []string{"10.0.0.1"}}.Merge(rules{Deny: []string{"10.0.0.2", "10.0.0.1"}}).Deny)
	for _, clash := range [][2]rules{{users("a:1"), users("a:2")}, {ask("one"), ask("two")}, {rate(time.Second, ""), rate(time.Second, "X-Key")}} {
		assert.Equal(t, spec.Nobody(), clash[0].Merge(clash[1]).Allow, clash)
	}
}

func TestMergeLetsTheFirstWinTheOtherRules(t *testing.T) {
	first := spec.Rules{Respond: &spec.Respond{}, Rewrite: spec.Rewrite{Prefix: "/a"}, RequestHeaders: map[string]string{"X-A": "1"}}
	second := spec.Rules{
		Redirect: &spec.Redirect{Host: "b"}, Rewrite: spec.Rewrite{Path: "/b", Host: "b"}, RequestHeaders: map[string]string{"x-a": "2", "X-B": "2"},
	}
	want := spec.Rules{Respond: first.Respond, Rewrite: spec.Rewrite{Prefix: "/a", Host: "b"}, RequestHeaders: map[string]string{"X-A": "1", "X-B": "2"}}
	assert.Equal(t, want, first.Merge(second))
	assert.Len(t, first.RequestHeaders, 1)
	assert.Equal(t, "2", second.RequestHeaders["x-a"])
	assert.False(t, want.Restricts())
}

func TestTheKindsOfRestriction(t *testing.T) {
	assert.Equal(t, []string{"use", "allow", "deny", "basic_auth", "forward_auth", "rate_limit", "max_connections", "max_body"}, restrict.Keys)
}
