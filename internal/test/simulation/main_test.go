// These tests run the real Controller on an HAProxy and a disk in memory, under random faults and a simulated clock.
package simulation_test

import (
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The live heap is so small that the collector's usual pace would take more than half of the time.
	debug.SetGCPercent(2000)
	debug.SetMemoryLimit(1 << 30)
	goleak.VerifyTestMain(m)
}
