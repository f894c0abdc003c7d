// These tests are of that a reload is invisible to clients.
package reloads_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}
