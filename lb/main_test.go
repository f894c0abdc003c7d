package lb_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}

// event returns an event for an endpoint of the service "shop".
func event(kind lb.EventType, id string) lb.Event {
	return lb.Event{Type: kind, Service: "shop", ID: id}
}

func add(app *testbed.App) lb.Event {
	return lb.Event{Type: lb.Add, Service: "shop", ID: app.Name, Address: app.Address}
}

func shop(id string) lb.Selector { return lb.Selector{Service: "shop", ID: id} }

func twoApps(t *testing.T) (a, b *testbed.App) {
	t.Parallel()
	return testbed.StartApp(t, "a"), testbed.StartApp(t, "b")
}

func TestAnEmbedderLinksNoPlatformOrCLIPackage(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "go-memdb")
	for line := range strings.Lines(string(out)) {
		assert.NotRegexp(t, `moby|docker|k8s\.io|consul|go\.etcd\.io/etcd|prometheus|cobra|testify|yaml|^testing\n`, line)
	}
}
