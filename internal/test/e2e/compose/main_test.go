// These tests are of deploys with Docker Compose.
package compose_test

import (
	"testing"

	"github.com/lbctl/lbctl/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
