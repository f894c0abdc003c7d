package rules

import (
	"maps"
	"regexp"
	"strings"
)

// Claims matches the headers from which some apps take the client's address, or the way that it came.
// Many servers read X_Real_IP as X-Real-IP, and CGI takes Proxy for HTTP_PROXY.
const Claims = "^(x.(forwarded.(for|host|port|prefix|proto|protocol|scheme|server|ssl)|real.ip|scheme|(cluster.)?client.ip)" +
	"|(true.)?client.ip|forwarded|proxy)$"

var isClaim = regexp.MustCompile(Claims).MatchString

// DropClaims deletes those headers, as a listener does for a client that it does not trust.
func (p *Passage) DropClaims() {
	maps.DeleteFunc(p.Header, func(name string, _ []string) bool { return isClaim(strings.ToLower(name)) })
}
