// These tests are of the rules of services and routes, and that there is no way around a restriction.
package rules_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}
