package labels_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestLabelsAsPeopleWriteThem(t *testing.T) {
	set, err := labels.Parse(map[string]string{
		"LBCTL.Service": " shop ", "lbctl.host": "a.test, b.test", "lbctl.path": "/api", "lbctl.balance": "LeastConn", "lbctl.retries": "0",
		"lbctl.redirect_https": "yes", "lbctl.health.interval": "1 s", "lbctl.request_headers.X-Team": "a=b", "other.label": "x",
	})
	require.NoError(t, err)
	require.NoError(t, set.Unknown)
	assert.Equal(t, lb.Service{
		Name: "shop", Routes: []lb.Route{{Host: "a.test", Path: "/api"}, {Host: "b.test", Path: "/api"}}, Balance: lb.LeastConn, Retries: new(0),
		Health: lb.Health{Interval: time.Second}, Rules: lb.Rules{RedirectHTTPS: true, RequestHeaders: map[string]string{"x-team": "a=b"}},
	}, set.Service)

	for key, want := range map[string]string{"weight": "from 1 to 256", "drain_timeout": "has no unit", "backup": "not true or false", "alow": `did you mean "lbctl.allow"?`, "allow_from": "unknown key"} {
		_, err := labels.Parse(map[string]string{"lbctl." + key: "300"})
		require.ErrorContains(t, err, want)
	}
	_, err = labels.Parse(map[string]string{"lbctl/allow": "10.0.0.0/8"})
	require.ErrorContains(t, err, `did you mean "lbctl.allow"?`)
	for _, key := range []string{"lbtcl.use", "lbct.allow", "blctl.routes.admin.basic_auth.users"} {
		_, err = labels.FromMap(map[string]string{"lbctl.host": "a.test", key: "staff"}).ParseContainer()
		require.ErrorContains(t, err, key, "a restriction under a misspelt prefix is not ignored")
	}
	_, err = labels.Parse(map[string]string{"lbctl.host": strings.Repeat("a,", 20), "lbctl.path": strings.Repeat("/,", 20)})
	require.ErrorContains(t, err, "400 routes, past the limit")
}

func TestARepeatedKeyMeansTheSameInAnyOrder(t *testing.T) {
	parse := func(tags ...string) (labels.Set, error) {
		set, err := labels.FromTags(tags).Parse()
		slices.Reverse(tags)
		reversed, reversedErr := labels.FromTags(tags).Parse()
		assert.Equal(t, set, reversed)
		assert.Equal(t, err, reversedErr)
		return set, err
	}
	for _, key := range []string{"listener", "host", "path", "allow"} {
		want, err := parse("lbctl." + key + "=a,b,c")
		require.NoError(t, err)
		got, err := parse("lbctl."+key+"=c,a", "lbctl."+key+"=b", "LBCTL."+key+"=a")
		require.NoError(t, err)
		assert.Equal(t, want, got, key)
		_, err = parse("lbctl."+key+"=a", "lbctl."+key+"=")
		require.ErrorContains(t, err, "is empty")
	}
	for _, key := range []string{"service", "port", "weight", "retries", "request_headers.x-team"} {
		_, err := parse("lbctl."+key+"=1", "lbctl."+key+"=2")
		require.EqualError(t, err, "lbctl."+key+`: takes one value, and is given both "1" and "2"`)
	}
	_, err := parse("lbctl.backup=true", "lbctl.backup=yes", "lbctl.slow_start=1m", "lbctl.slow_start=60s", "lbctl.port=1", "lbctl.port=1")
	require.NoError(t, err)

	_, err = labels.Parse(map[string]string{"lbctl.port": "1", "lbctl.Port": "2"})
	require.ErrorContains(t, err, "takes one value")
}

func TestEachKeySetsTheFieldOfItsNameAndIsDocumented(t *testing.T) {
	docs := testbed.Read(t, testbed.Root("docs/sources.md"))
	for _, key := range labels.Keys() {
		assert.True(t, regexp.MustCompile("`(lbctl\\.)?"+regexp.QuoteMeta(key)+"`").MatchString(docs), key)
		if slices.Contains(strings.Fields("service port network share_hosts weight backup listener host path match methods"), key) {
			continue
		}
		var stored []byte
		for _, value := range []string{"1", "1s", "true"} {
			if set, err := labels.Parse(map[string]string{labels.Prefix + key: value}); err == nil {
				stored, _ = json.Marshal(set.Service)
			}
		}
		assert.Regexp(t, `,"`+strings.ReplaceAll(key, ".", `":\{[^}]*"`)+`":[^0n]`, string(stored))
	}
}

func TestTheExamplesLabelsAreValid(t *testing.T) {
	var compose struct {
		Services map[string]struct{ Labels map[string]string }
	}
	var consul struct{ Services []struct{ Tags []string } }
	example := testbed.Read(t, testbed.Root("examples/docker/shop/compose.yaml"))
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(example, "${DOMAIN:?set it in .env}", "test")), &compose))
	require.NoError(t, json.Unmarshal([]byte(testbed.Read(t, testbed.Root("examples/consul/shop.json"))), &consul))
	tags := map[string]string{}
	for _, tag := range consul.Services[0].Tags {
		key, value, _ := strings.Cut(tag, "=")
		tags[key] = value
	}
	for _, given := range []map[string]string{compose.Services["web"].Labels, tags} {
		set, err := labels.Parse(given)
		require.NoError(t, err)
		require.NoError(t, set.Unknown)
		assert.Equal(t, []lb.Route{{Host: "shop.test"}}, set.Service.Routes)
	}
}

func TestRulesAndConditionsAreLabels(t *testing.T) {
	const user = "sha:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
	set, err := labels.Parse(map[string]string{
		"lbctl.service": "shop", "lbctl.path": `/u/\d{1,3}`, "lbctl.match": "regex", "lbctl.methods": "GET,PUT",
		"lbctl.headers.X-Beta": "yes", "lbctl.query.userID": "7", "LBCTL.Cookies.Team.A": "red",
		"lbctl.basic_auth.users": user, "lbctl.max_body": "10MB", "lbctl.rate_limit.requests": "5", "lbctl.compress": "true",
	})
	require.NoError(t, err)
	require.NoError(t, set.Validate())
	assert.Equal(t, lb.Service{
		Name: "shop", Compress: true,
		Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{user}}, MaxBody: 10 << 20, RateLimit: &lb.RateLimit{Requests: 5}},
		Routes: []lb.Route{{
			Path: `/u/\d{1,3}`, Match: lb.Regex, Methods: []string{"GET", "PUT"},
			Headers: map[string]string{"x-beta": "yes"}, Query: map[string]string{"userID": "7"}, Cookies: map[string]string{"Team.A": "red"},
		}},
	}, set.Service)
}

func TestAMisspeltRestrictionLeavesTheServiceUnserved(t *testing.T) {
	for _, key := range []string{
		"basicauth.users", "basic_auth.user", "basic_auth.file", "basic_auth", "basic_auht.users", "forwardauth.address", "denny", "dney",
		"ratelimit.average", "rate_limt.requests", "maxbody", "max_bdy", "blacklist", "method", "header.X-Beta", "cookie.team",
		"heders.a", "cokies.a", "qeury.a",
	} {
		_, err := labels.Parse(map[string]string{"lbctl.service": "shop", "lbctl." + key: "1"})
		require.ErrorContains(t, err, key)
	}
	set, err := labels.Parse(map[string]string{"lbctl.service": "shop", "lbctl.compres": "true"})
	require.NoError(t, err)
	assert.ErrorContains(t, set.Unknown, "did you mean")
}
