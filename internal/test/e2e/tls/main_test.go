// These tests are of TLS, to clients and to endpoints, and the choice of certificates.
package tls_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lbctl/lbctl/internal/test/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main()
	goleak.VerifyTestMain(m)
}
