package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Gate holds HAProxy in the middle of loading its config, as a very large one would. Config checks pass it.
type Gate struct {
	// Snippet is the line for the global section.
	Snippet string
	t       testing.TB
	path    string
}

// NewGate returns a gate that is open.
func NewGate(t testing.TB) Gate {
	t.Helper()
	path := filepath.Join(Dir(t), "gate")
	Write(t, path+".lua", fmt.Sprintf(`if os.getenv("HAPROXY_MWORKER") then
  os.execute("while [ -e %[1]s ]; do : >%[1]s.reached; sleep .01; done")
end
`, path))
	return Gate{Snippet: "lua-load " + path + ".lua", t: t, path: path}
}

// NewWrappingGate returns a gate with no snippet, and its HAProxy. It holds the runs that pass a shell's test.
func NewWrappingGate(t testing.TB, test string) (binary string, g Gate) {
	t.Helper()
	path := filepath.Join(Dir(t), "gate")
	script := fmt.Sprintf(`while %s && [ -e %[2]s ]; do : >%[2]s.reached; sleep .01; done`, test, path)
	return WrapHAProxy(t, script), Gate{t: t, path: path}
}

// Shut holds the loads that come from now on.
func (g Gate) Shut() {
	require.NoError(g.t, os.RemoveAll(g.path+".reached"))
	Write(g.t, g.path, "")
	g.t.Cleanup(g.Open)
}

// AwaitLoad waits until one is being held.
func (g Gate) AwaitLoad() {
	g.t.Helper()
	Eventually(g.t, "a load is under way", func() bool {
		_, err := os.Stat(g.path + ".reached")
		return err == nil
	})
}

// Open lets it go on.
func (g Gate) Open() { require.NoError(g.t, os.RemoveAll(g.path)) }
