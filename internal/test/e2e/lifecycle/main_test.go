// These tests are of endpoints as they come, fail their checks and go, and the audit that repairs HAProxy's state.
package lifecycle_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}
