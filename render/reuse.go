package render

import (
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"

	"github.com/lbctl/lbctl/internal/worker"
)

// reuses reports whether a client's first request may take a connection that another has left. The endpoint may be closing
// that one, so it takes a replay to be safe. Lines of the user's own may have a word on it, and HTTP/2 shares one anyway.
func (p Pool) reuses(g Global) bool {
	replays := p.Replay != "none" && (p.Retries == nil || *p.Retries > 0)
	return p.Mode == HTTP && replays && !p.HTTP2 && p.Snippet+p.Defaults+g.Defaults == ""
}

// sharesHTTPLines reports whether a backend's first lines are the usual ones, which it then takes from its defaults.
func (p Pool) sharesHTTPLines(g Global) bool { return p.reuses(g) && p.Replay != "all" }

// poolName is a server's words for keeping the connections of some requests apart, from HAProxy 3.0 on.
const poolName = "pool-conn-name var(txn.lbctl_pool)"

// poolNameVariable has those words, or none on a version that would refuse them.
// Each server's line must have it, since HAProxy passes over them in a default-server line before 3.4.
const poolNameVariable = "LBCTL_POOL_NAME"

// offerPoolName writes the global lines that set that variable, and that tell lbctl of it.
func (s *section) offerPoolName() {
	s.lines(
		"unsetenv "+poolNameVariable, // a master keeps its environment through a reload
		".if version_atleast(3.0)",
		"setenv "+poolNameVariable+" "+quote(poolName),
		"set-var "+worker.PoolsVariable+" bool(1)",
		".endif",
	)
}

// keepIdle is a server's words for HAProxy's defaults. Without them, one that is added to HAProxy 2.6 keeps no connection.
const keepIdle = "pool-max-conn -1 pool-purge-delay 5s"

const isFirstAndRisky = "{ http_first_req } !METH_GET || { http_first_req } { req.body_size gt 0 }"

// firstLines writes the lines that come before a backend's rules.
func (s *section) firstLines(l *layout, p Pool) {
	isParkedBefore := p.Mode == HTTP && !l.global.hasUserFrontends()
	if l.Lua && worker.CanPark(p.Mode == TCP, p.Snippet) && !isParkedBefore {
		s.lines(worker.BackendParkLines(l.global.Dir, p.Mode == TCP)...)
	}
	if p.Mode == HTTP {
		s.timing(l, p)
	}
	if p.Mode == HTTP && p.Replay != "none" && p.Replay != "all" {
		s.comment("A request that an endpoint may have acted on is sent again only if that does no harm.")
		s.request(&httpactions.DisableL7Retry{Cond: "unless", CondTest: "{ method GET HEAD OPTIONS PUT DELETE TRACE }"})
	}
	if !p.reuses(l.global) {
		return
	}
	s.comment("A client's first request takes a kept connection only if it can be sent again. Any other gets one of its own.")
	s.lines(
		".if version_atleast(3.0)",
		"http-reuse always",
		"http-request set-var(txn.lbctl_pool) str(once) if "+isFirstAndRisky,
		"http-request add-header connection close if { var(txn.lbctl_pool) -m found }",
		".endif",
		".if version_atleast(3.4)",
		"option use-small-buffers l7-retries", // or the copy for a replay is of a whole buffer
		".endif",
	)
}
