// These tests are of listeners, routes, balancing, forwarded headers and the access log.
package routing_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}
