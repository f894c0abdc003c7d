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

// The heap may have this much garbage: a share of what is live, or the least amount if that is more.
// The runtime's own way lets a large heap double, and collects a small one all the time.
const (
	garbagePercent = 40
	leastGarbage   = 10 << 20
)

// boundGarbage sets the collector's pace after each collection, until ctx ends. A user who sets GOGC has the runtime's own ways.
func boundGarbage(ctx context.Context) {
	if os.Getenv("GOGC") != "" || ctx.Err() != nil {
		return
	}
	const leastHeap = 4 << 20 // the runtime takes any heap to be so large
	live := max(readMetric("/gc/heap/live:bytes"), leastHeap)
	debug.SetGCPercent(max(garbagePercent, int(100*leastGarbage/live))) //nolint:gosec // it is at most 250
	runtime.AddCleanup(new(*byte), boundGarbage, ctx)
}

// returnMemory gives back what the start took, and what each later burst of changes takes, once that is over.
// The runtime would keep it for minutes.
func returnMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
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
