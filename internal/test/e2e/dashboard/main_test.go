// These tests are of the dashboard, in a real browser.
package dashboard_test

import (
	"testing"

	"github.com/lbctl/lbctl/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
