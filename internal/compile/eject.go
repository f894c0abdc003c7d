package compile

import (
	"regexp"

	"github.com/lbctl/lbctl/lb/spec"
)

var (
	// tiesClients matches the lines that may keep a client on one endpoint.
	tiesClients = regexp.MustCompile(`(?m)^\s*(stick|cookie|balance|use-server)\s`)
	// setsServers matches the line whose options no server can be given at run time.
	setsServers = regexp.MustCompile(`(?m)^\s*default-server\s`)
)

// Ejects reports whether a service's outliers are to be taken out, given the defaults snippet.
//
// Where clients keep to their endpoints, each has other requests than its peers. And an ejection
// ends without lbctl only by a server that is added beside the endpoint's own.
func Ejects(s spec.Service, defaults string) bool {
	if s.Eject != nil {
		return *s.Eject
	}
	hashes := s.Balance == spec.HashSource || s.Balance == spec.HashURI || s.Balance == spec.HashHeader
	lines := s.Snippet + "\n" + defaults
	mayTie := hashes || s.Sticky.Cookie != "" || s.Defaults != "" || tiesClients.MatchString(lines)
	return !mayTie && !setsServers.MatchString(lines)
}
