// These tests are of fleets of binaries, and upgrades from the last release.
package upgrade_test

import (
	"testing"

	"github.com/lbctl/lbctl/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
