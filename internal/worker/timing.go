package worker

import (
	_ "embed" // for the script
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/traffic"
)

// A worker counts its answers under keys of the form "MILLISECONDS/BACKEND/SERVER", where the first is a bucket's bound.
// A stick table has those of the endpoints. No rule can count HAProxy's own 502, 503 and 504 there, so Lua keeps those in a map.
const (
	// TimingSection is a peers section that is disabled. An old worker would empty a table that is in any other.
	TimingSection = "lbctl-timing"
	// TimingTable is that table's name on the socket.
	TimingTable = TimingSection + "/answers"
	// BucketMap leads from a time to its bucket's bound. The keys of FailureMap end in one more part, which is the thread.
	BucketMap  = "tables/buckets.map"
	FailureMap = "tables/failures.map"
)

//go:embed timing.lua
var timingScript string

// TimingLua returns the part of the script that counts failures, for a state folder.
func TimingLua(dir string) string {
	const format = "local bucket_map, failure_map = [[%s]], [[%s]]\n%s"
	return fmt.Sprintf(format, path.Join(dir, BucketMap), path.Join(dir, FailureMap), timingScript)
}

// Buckets returns the text of [BucketMap]. HAProxy tries the lines in turn.
func Buckets() (text []byte) {
	for _, bound := range traffic.Bounds {
		text = fmt.Appendf(text, ":%d %[1]d\n", bound)
	}
	return fmt.Appendf(text, "0: %d\n", math.MaxInt32)
}

// ParseTimingKey reads a key of the table or of the map. The server is empty if the request reached none.
func ParseTimingKey(key string) (milliseconds int, backend, server string, ok bool) {
	bound, rest, _ := strings.Cut(key, "/")
	backend, rest, ok = strings.Cut(rest, "/")
	server, _, _ = strings.Cut(rest, "/")
	milliseconds, err := strconv.Atoi(bound)
	return milliseconds, backend, server, ok && err == nil
}
