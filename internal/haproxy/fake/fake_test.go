package fake_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/testbed"
	"github.com/lbctl/lbctl/render"
)

func TestTheFakeAnswersAsTheRealOneDoes(t *testing.T) {
	global, dead := render.Global{Dir: testbed.Dir(t)}, netip.MustParseAddrPort(testbed.Address())
	servers := []render.Server{{Name: "a", Address: dead, Weight: 100, Down: true}, {Name: "b", Address: dead, Weight: 5, Admin: render.Maint}}
	files, err := render.Render(render.Config{
		Global:    global,
		Frontends: []render.Frontend{{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort(testbed.Address()), Routes: map[string]string{"/": "plain"}}},
		Backends: []render.Backend{
			{Name: "plain", Pool: render.Pool{Mode: render.HTTP}, Servers: servers},
			{Name: "checked", Pool: render.Pool{Mode: render.HTTP, Check: &render.Check{Interval: time.Hour}}, Servers: servers},
		},
	})
	require.NoError(t, err)
	both := []haproxy.Client{
		{Host: fake.New(global.Dir, func(netip.AddrPort) bool { return false })},
		{Host: haproxy.NewProcess(haproxy.Files{Dir: global.Dir, Binary: testbed.HAProxy(t)})},
	}
	for _, c := range both {
		require.NoError(t, c.Install(files))
		_, err := c.Launch(t.Context())
		require.NoError(t, err)
	}

	random, routes := rand.New(rand.NewPCG(7, 8)), global.MapPath("web")
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	query := haproxy.Query{Backends: []string{"plain", "checked", "absent"}, Maps: []string{routes}, Entries: []haproxy.Entry{{Map: routes, Key: "/a;/"}}}
	refusals, ctx := 0, t.Context()
	for step := range 1500 {
		if step%250 == 249 {
			for _, c := range both {
				_, err := c.Reload(t.Context())
				require.NoError(t, err)
			}
		}
		backend := pick("plain", "plain", "plain", "checked", "checked", "checked", "absent")
		server, key := backend+"/"+pick("a", "b", "c"), pick("/", `/a\;/`)
		line := pick(
			fmt.Sprintf("add server %s %s weight 7%s", server, dead, map[string]string{"checked": " check inter 3600s"}[backend]),
			"del server "+server, pick("enable", "disable")+" health "+server,
			"set server "+server+" state maint", "set server "+server+" state "+pick("ready", "drain"),
			"set server "+server+" weight "+pick("0", "9"), "set server "+server+" health "+pick("up", "down"),
			fmt.Sprintf("set server %s addr %s port %s", server, dead.Addr(), pick("1", "2")),
			pick("add", "set")+" map "+routes+" "+key+" plain", "del map "+routes+" "+key,
		)
		commands := []render.Command{{Line: line}}
		model, err := both[0].Send(t.Context(), commands, query)
		require.NoError(t, err)
		sent, err := both[1].Send(t.Context(), commands, haproxy.Query{})
		require.NoError(t, err)
		require.Len(t, model.Refused, len(sent.Refused), "step %d: %s: %v", step, line, sent.Refused)
		refusals += len(sent.Refused)

		// HAProxy 3 changes an address just after it replies.
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			live, err := both[1].Send(ctx, nil, query)
			require.NoError(t, err)
			for _, side := range []haproxy.Live{model, live} { // when checks run is a matter of timing
				for i, s := range side.Servers["checked"] {
					side.Servers["checked"][i].Down = s.Down && (s.Admin == render.Maint || strings.HasSuffix(line, "checked/"+s.Name+" health down"))
				}
			}
			live.Refused = model.Refused
			assert.Equal(t, live, model)
		}, testbed.Patience, time.Millisecond, "step %d: %s", step, line)
	}
	assert.InDelta(t, 750, refusals, 500, "both outcomes are common")
}
