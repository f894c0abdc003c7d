package route

import (
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

// Decision is where a request goes.
type Decision struct {
	Claim
	// Services has the services that share the route, and Rules has all that is done to the request on its way to the first.
	Services []string
	Rules    rules.Set
}

// Find looks a request up as HAProxy does: by its host, then by a wildcard, then
// by any host, and each time by the longest key that fits. See [render.Match.Key].
func (c Compiler) Find(listener string, request rules.Subject) (Decision, bool) {
	request.Host = strings.TrimRight(Host(request.Host), ".")
	request.Path = Path(request.Path)
	_, parent, _ := strings.Cut(request.Host, ".")
	for _, host := range []string{request.Host, "*." + parent, ""} {
		for _, o := range c.longest(ID{Listener: listener, Key: host + request.Path + "/?"}) {
			if request.Passes(o.tests) {
				services := rules.BackendsOf(c.table.target(o.Claim).Value())
				return Decision{Claim: o.Claim, Services: services, Rules: c.rulesFor(o, services[0])}, true
			}
		}
	}
	return Decision{}, false
}

// longest returns the options of the entry with the longest key that begins a request's.
func (c Compiler) longest(request ID) []option {
	s := c.site(request)
	for end := len(request.Key); end > len(request.Host()); end-- {
		if options := c.table.options(ID{Listener: request.Listener, Key: request.Key[:end]}, s); len(options) > 0 {
			return options
		}
	}
	return nil
}

// Trace is how far a request has got.
type Trace struct {
	// Listener is the zero one if none takes it. Redirected is whether that sends it to HTTPS.
	Listener   Listener
	Redirected bool
	// Decision is nil if no route takes it.
	Decision *Decision
}
