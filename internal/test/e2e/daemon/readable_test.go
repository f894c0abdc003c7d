package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestAnOperatorCanReadWhatIsInForceAndWhatWouldChange(t *testing.T) {
	app := testbed.StartApp(t, "a")
	config := fmt.Sprintf(`services:
  - name: shop
    response_headers: {X-Frame-Options: DENY}
    routes:
      - {host: x, path: /admin, allow: [10.0.0.0/8]}
      - {host: x, path: /admin, headers: {X-Beta: "yes"}}
      - {host: x, path: /open, query: {token: Zq}}
    endpoints: [{id: "shop:1", address: %q}]
`, app.Address)
	s := e2e.NewSite(t, config).Start()

	assert.Regexp(t, `x/admin \(prefix, header X-Beta=yes\) on web
 +response_headers: {X-Frame-Options: DENY} +\(from service shop\)
 +allow: \[10.0.0.0/8\] +\(from route x/admin`, s.Run(0, "routes"))

	state, err := testbed.Ask(s.Path(".lbctl", "haproxy.sock"), "show servers state shop")
	require.NoError(t, err)
	server := strings.Fields(strings.Split(state, "\n")[2])[3]
	assert.Contains(t, s.AwaitOutput("gets traffic", "why", "shop/shop:1"), "shop/"+server)

	rendered := s.Run(0, "render")
	assert.Contains(t, rendered, "# x/admin on web")
	assert.NotContains(t, rendered, "10.0.0.0/8")
	assert.NotContains(t, rendered, "backend lbctl::spare")
	maps := s.Run(0, "render", "--maps")
	assert.Contains(t, maps, "10.0.0.0/8")
	assert.NotRegexp(t, `Zq|\|Z\)`, maps, "the value of a condition may be a secret")

	next := strings.Replace(testbed.Read(t, s.Path("lbctl.yaml")), "allow: [10.0.0.0/8]", "max_body: 1000", 1)
	testbed.Write(t, s.Path("next.yaml"), next)
	diff := s.Run(0, "diff", "-f", "next.yaml")
	assert.Regexp(t, `^service shop, route x/admin \(prefix\): allow is removed; it was \[10.0.0.0/8\]`, diff)
	assert.Regexp(t, "It needs a reload: .*service shop has its first max_body", diff)
}
