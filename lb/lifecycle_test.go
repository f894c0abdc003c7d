package lb_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// Each story begins with "a" and "b" serving. A step is an event as "TYPE ID [RUN]", or "sick ID" or "well ID"
// for its health check. After the colon come the endpoints that then get the traffic.
func TestLifecycle(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		story   string
		reloads int
	}{
		"a restart forces a reload":            {"drain a: b, stop a: b, start a: a b", 1},
		"so does a re-add after a drain alone": {"drain a: b, add a: a b", 1},
		"so does a new run":                    {"start a r2: a b", 1},
		"so does an add after a removal":       {"add c: a b c, remove c: a b, add c: a b c", 1},
		"a repeat changes nothing":             {"add a: a b, start b: a b, release a: a b", 0},
		"an event of an earlier run is late":   {"add c r1: a b c, start c r2: a b c, stop c r1: a b c, drain c r1: a b c", 1},
		"a hold outlasts a restart":            {"hold a: b, stop a: b, start a: b, release a: a b", 1},
		"a release starts nothing":             {"hold a: b, stop a: b, release a: b", 0},
		"a failing check needs no reload":      {"sick a: b, well a: a b", 0},
		"a restart waits for its check":        {"sick a: b, stop a: b, start a: b, well a: a b", 1},
		"with none left the answer is 503":     {"stop a: b, stop b: 503, start b: b", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			apps := map[string]*testbed.App{}
			for _, app := range testbed.SomeApps(t, "a", "b", "c") {
				apps[app.Name] = app
			}
			onBoth(t, []lb.Service{testbed.CheckedShop(apps["a"], apps["b"])}, func(t *testing.T, b either) {
				b.AwaitAnswering("a", "b")
				for step := range strings.SplitSeq(tc.story, ", ") {
					action, serving, _ := strings.Cut(step, ": ")
					act(b, apps, action)
					b.AwaitAnswering(strings.Fields(serving)...)
				}
				assert.Equal(t, tc.reloads, b.Reloads())
			})
		})
	}
}

func act(b either, apps map[string]*testbed.App, action string) {
	words := append(strings.Fields(action), "")
	verb, app := words[0], apps[words[1]]
	if verb == "sick" || verb == "well" {
		b.SetHealthy(app, verb == "well")
		return
	}
	b.Send(lb.Event{Type: lb.EventType(verb), Service: "shop", ID: app.Name, Address: app.Address, Run: words[2]})
}
