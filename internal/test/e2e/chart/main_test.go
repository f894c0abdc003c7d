// These tests are of the Helm chart and the manifests, on a real API server.
package chart_test

import (
	"testing"

	"github.com/lbctl/lbctl/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
