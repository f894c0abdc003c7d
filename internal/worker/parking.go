package worker

import (
	_ "embed" // for the script
	"fmt"
	"path"
	"slices"
	"strings"
)

// A new worker parks its first requests until it has been told what changed while it loaded.
//
// Before a reload, lbctl makes [LoadingFile]. To change the old worker during the load, it first renames
// that to [ParkFile]. The new worker deletes both just before it serves, and parks requests only if it found the
// second. So a reload with no change in it parks nothing, and a rename that fails tells lbctl that it is too late.
// If lbctl dies before it has unparked them, the worker takes the servers in [OutFile] out by itself, and serves.

// Paths from the state folder.
const (
	LoadingFile = "loading"
	ParkFile    = "loading.park"
	OutFile     = "loading.out"
	// ParkMap has [ParkKey] while requests are parked.
	ParkMap = "tables/park.map"
)

// ParkKey is the one entry of [ParkMap].
const ParkKey = "on"

//go:embed parking.lua
var script string

// ParkLua returns the worker's side of it, for a state folder.
func ParkLua(dir string) string {
	const format = "local open, shut, out, map, key = [[%s]], [[%s]], [[%s]], [[%s]], [[%s]]\n%s"
	in := func(name string) string { return path.Join(dir, name) }
	return fmt.Sprintf(format, in(LoadingFile), in(ParkFile), in(OutFile), in(ParkMap), ParkKey, script)
}

// CanPark reports whether a backend with a snippet can have [BackendParkLines]. In TCP mode
// they need a delay, which would make the snippet's own rules wait for data.
func CanPark(tcp bool, snippet string) bool { return !tcp || !strings.Contains(snippet, "tcp-request") }

// ParkLines returns a frontend's lines. They come before it decides whether a request must wait for an endpoint,
// which may be just what has changed. In TCP mode the frontend must have an inspect-delay.
func ParkLines(dir string, tcp bool) []string { return parkLines(dir, tcp, "") }

// BackendParkLines returns the first rules of a backend, for the requests that no frontend of ours has parked.
func BackendParkLines(dir string, tcp bool) []string {
	if tcp { // an action can wait only within an inspect-delay
		return slices.Insert(parkLines(dir, tcp, ""), 2, "tcp-request inspect-delay 5s")
	}
	return parkLines(dir, tcp, "!{ var(txn.lbctl_service) -m found } ")
}

func parkLines(dir string, tcp bool, condition string) []string {
	keyword := "http-request"
	if tcp {
		keyword = "tcp-request content"
	}
	isParking := fmt.Sprintf("{ 'str(%s),map(%s)' -m found }", ParkKey, path.Join(dir, ParkMap))
	return []string{
		"# A new worker keeps its first requests until it has been told what changed while it loaded.",
		".if feature(LUA)",
		keyword + " lua.lbctl_park if " + condition + isParking,
		".endif",
	}
}
