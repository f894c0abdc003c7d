// These tests are of the binary: its commands, its HTTP API, and how it survives faults.
package daemon_test

import (
	"testing"

	"github.com/lbctl/lbctl/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
