package render

import (
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// timingTable writes the table in which a worker counts its answers. lbctl deletes the keys that have fallen out of use.
func (s *section) timingTable() {
	s.open("peers", worker.TimingSection)
	s.comment("lbctl reads here how long answers take. The table is shared with no peer.")
	s.lines("disabled", "table answers type string len 255 size 200k store http_req_cnt")
}

// timing writes a backend's lines for that.
func (s *section) timing(l *layout, p Pool) {
	s.comment("Each answer is counted, by the time that it took and its endpoint. Lua counts HAProxy's own.")
	s.lines(
		"http-request set-var(txn.lbctl_began) date(0,ms)",
		"http-response set-var-fmt(txn.lbctl_timed) "+
			quote("%[date(0,ms),sub(txn.lbctl_began),map_int("+l.path(worker.BucketMap)+")]/%b/%s"),
		"http-response track-sc1 var(txn.lbctl_timed) table "+worker.TimingTable,
	)
	if p.Snippet+p.Defaults != "" || l.hasUserFrontendLines() {
		s.line(rules.TimeElsewhere)
	}
	s.lines(
		`.if "${`+rules.ScriptLoaded+`-0}"`,
		"http-after-response set-var(txn.lbctl_timed) lua.lbctl_time_failure "+
			"if { status 502:504 } !{ var(txn.lbctl_timed) -m found }",
		".endif",
	)
}

// hasUserFrontendLines reports whether a request may meet lines of the user's own before it reaches a backend.
func (l *layout) hasUserFrontendLines() bool {
	return l.global.hasUserFrontends() || slices.ContainsFunc(l.frontends, func(f Frontend) bool { return f.Snippet != "" })
}
