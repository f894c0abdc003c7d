package render

import (
	"slices"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/rules"
)

// A request that is past its frontend when its service loses the last endpoint goes to a stand-in: a backup
// server that leads to this private frontend. It waits there, and then enters its backend again, with no rules.
// The unique id of the PROXY protocol names the service.

const waitingName = "lbctl::waiting"

// hasStandIns reports whether a config has that frontend.
func hasStandIns(frontends []Frontend, shapes map[string][]string) bool {
	return slices.ContainsFunc(frontends, func(f Frontend) bool {
		return rules.Shape(shapes[rules.ListenerSection(f.Name)]).Has(rules.NeedStandIn)
	})
}

// nameService has a frontend's requests tell a stand-in which service they are for.
func (s *section) nameService(l *layout) {
	if hasStandIns(l.frontends, l.Shapes) {
		s.set("unique-id-format", rules.ServiceID)
	}
}

// waiting writes that frontend, and the backend through which it hands off.
func (s *section) waiting(l *layout) {
	g := l.global
	outside, inside := g.privatePaths(waitingName)
	s.header("frontend " + waitingName + " from " + httpFrontends)
	s.comment("A request that has lost its endpoint on the way waits here for the next. It has passed its rules.")
	s.mode(HTTP)
	s.bind(g.bindAddress(outside), append([]string{"accept-proxy"}, g.privateOptions()...)...)
	s.timeout("client", "24d")
	s.option("http-no-delay")
	s.set("unique-id-format", "%[var(txn.lbctl_again)]")
	routing := rules.Frontend{Section: l.ruleSection(HTTP, nil, ""), Spares: l.hasSpares(), Parks: l.Lua}
	s.lines(routing.WaitAgain()...)
	s.line("http-request set-var(txn.lbctl_again) fc_pp_unique_id if " + handingOff)
	s.useBackend(waitingName+":handoff", "if { var(txn.lbctl_again) -m found }")
	s.lines(routing.UseBackend()...)

	s.handoff(waitingName+":handoff", HTTP, inside, "proxy-v2-options unique-id")
}

// closedPort refuses every connection.
const closedPort = "127.0.0.1:1"

// dropAbandoned keeps a hand-off from sending on a request whose client hung up while it waited.
// From 3.0, HAProxy looks for that only once it connects, and a private socket takes the request too soon.
func (s *section) dropAbandoned(current types.Server) {
	s.comment("A request that has waited first tries a closed port. That is the time to notice that its client has gone.")
	s.line("use-server closed if " + rules.HasWaited)
	s.line("server closed " + closedPort + " weight 0")
	s.comment("With a second server, the next try comes at once.")
	current.Name = "again"
	s.add(&parsers.Server{}, current)
}

// StandIn returns the address and options of a stand-in for a backend of a config. It is for lbctl's own loop.
//
// Where a request could not safely come again, the stand-in is a port that refuses it, so that it is tried again
// a second later: a snippet's rules would apply twice, and a unique id of the user's could name any service.
func StandIn(c Config, p Pool) string {
	g := c.Global
	hasOwnID := func(f Frontend) bool { return strings.Contains(f.Snippet, "unique-id-format") }
	isPlain := p.Mode == HTTP && p.Snippet+p.Defaults+g.Defaults == "" && !g.hasUserFrontends()
	if !isPlain || !hasStandIns(c.Frontends, c.Runtime.Shapes) || slices.ContainsFunc(c.Frontends, hasOwnID) {
		return closedPort
	}
	_, socket := g.privatePaths(waitingName)
	words := "unix@" + escape.Socket(socket) + " send-proxy-v2 proxy-v2-options unique-id pool-max-conn 0"
	if p.HTTP2 {
		words += " proto h2 ws h1"
	}
	return words
}
