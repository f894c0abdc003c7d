package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/lbctl/lbctl/internal/wake"
)

// returnMemory gives back what the start took, and what each later burst of changes takes, once that is over.
// The runtime would keep it for minutes. A user who sets GOGC has the runtime's own ways.
func returnMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(60) // from here on the daemon allocates little: trade some time for memory

	const interval = 2 * time.Second
	burst := true
	allocated := readMetric("/gc/heap/allocs:bytes")
	for wake.Pause(ctx, interval) {
		before := allocated
		allocated = readMetric("/gc/heap/allocs:bytes")
		busy := allocated-before > readMetric("/gc/heap/live:bytes")/2
		if burst && !busy {
			runtime.GC() // the pools let go of theirs only in a second collection
			debug.FreeOSMemory()
		}
		burst = busy
	}
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}
