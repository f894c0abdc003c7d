// Package e2e runs the lbctl binary for the tests in the folders below, which "make e2e" runs.
// Each folder has one topic, on real HAProxy and the platforms' real servers.
package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lbctl/lbctl/internal/cli"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// Main is the TestMain of a package that runs lbctl. It puts the test's own program on PATH under that name.
func Main(m *testing.M) {
	testbed.Main()
	if filepath.Base(os.Args[0]) != "lbctl" {
		testbed.Isolate()
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"lbctl": cli.Main})
}
