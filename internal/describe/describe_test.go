package describe_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/describe"
	"github.com/lbctl/lbctl/lb/spec"
)

func TestChangesAreInTheFilesKeys(t *testing.T) {
	before := spec.Rules{Allow: []string{"10.0.0.0/8"}, Deny: []string{"10.0.0.1", "10.0.0.2"}, RateLimit: &spec.RateLimit{Requests: 5}}
	after := spec.Rules{Deny: []string{"10.0.0.2", "10.0.0.3"}, RateLimit: &spec.RateLimit{Requests: 6, Per: time.Minute}, StripPrefix: true}
	assert.Equal(t, []string{
		"shop: allow is removed; it was [10.0.0.0/8]",
		"shop: deny gains [10.0.0.3] and loses [10.0.0.1]",
		"shop: rate_limit.per is added: 1m0s",
		"shop: rate_limit.requests changes from 5 to 6",
		"shop: strip_prefix is added: true",
	}, describe.Changes("shop", before, after))
}

func TestItemsWithOneNameAreComparedInOrder(t *testing.T) {
	host := func(r spec.Route) string { return r.Host }
	twins := []spec.Route{{Host: "x", Path: "/a"}, {Host: "x", Path: "/b"}}
	assert.Empty(t, describe.Lists(twins, twins, host))
	assert.Equal(t, []string{"x is removed, with path: /b"}, describe.Lists(twins, twins[:1], host, "host"))
	assert.Equal(t, []string{"x is added, with path: /b"}, describe.Lists(twins[:1], twins, host, "host"))
}

func TestNoSecretIsShown(t *testing.T) {
	with := func(secret string) spec.Service {
		token := map[string]string{"Authorization": secret}
		return spec.Service{
			Sticky: spec.Sticky{Cookie: "shop", Secret: secret},
			Routes: []spec.Route{{Headers: token}},
			Rules: spec.Rules{
				BasicAuth:      &spec.BasicAuth{Users: []string{"ada:" + secret}},
				ForwardAuth:    &spec.ForwardAuth{URL: "http://login/verify?key=" + secret},
				RequestHeaders: token,
			},
		}
	}
	for _, before := range []spec.Service{{}, with("hunter1")} {
		text := strings.Join(describe.Changes("", before, with("hunter2")), "\n")
		assert.Contains(t, text, "ada")
		assert.NotContains(t, text, "hunter")
	}
}
