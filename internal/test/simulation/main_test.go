// These tests run the real Controller on an HAProxy and a disk in memory, under random faults and a simulated clock.
package simulation_test

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
