package lb_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}

func TestAnEmbedderLinksNoPlatformOrCLIPackage(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "go-memdb")
	for line := range strings.Lines(string(out)) {
		assert.NotRegexp(t, `moby|docker|k8s\.io|consul|go\.etcd\.io/etcd|prometheus|cobra|testify|yaml|^testing\n`, line)
	}
}
