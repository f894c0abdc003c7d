package lb

import (
	"context"
	"iter"

	"github.com/lbctl/lbctl/internal/inspect"
)

// Ready reports whether HAProxy has been confirmed to serve the first state and can be reached, and the Controller is alive.
func (c *Controller) Ready() bool {
	return c.store.Report().Serving() && c.Alive()
}

// Alive is false while the loop that makes changes has been stuck for more than twelve seconds,
// as on a disk that hangs. A wait for HAProxy does not count. Alive itself never waits.
func (c *Controller) Alive() bool { return !c.loop.Stalled() }

// Status returns the present state. Its cost is in proportion to the number of endpoints.
func (c *Controller) Status() Status { return inspect.Status(c.store, c.feeds.states()) }

// StatusOf is Status without the certificates and what is about other services, and its cost does not grow with those.
// It passes over a name that is no service's.
func (c *Controller) StatusOf(service string, more ...string) Status {
	return inspect.Status(c.store, c.feeds.states(), append([]string{service}, more...)...)
}

// Endpoints returns the state of the endpoints that a selector picks.
// Here, a selector with a Service and no ID picks all of that service's.
func (c *Controller) Endpoints(s Selector) ([]EndpointStatus, error) {
	return inspect.New(c.store).Endpoints(s)
}

// Routes returns the routes that are in force, by listener, and then in the order of matching.
func (c *Controller) Routes() []RouteStatus { return inspect.New(c.store).Routes() }

// Explain follows a subject from its source to HAProxy's live state. The subject is one of:
//
//   - "SERVICE/ID", for that endpoint
//   - "SERVICE", for the service and then each of its endpoints
//   - a URL, for the listener and route that a request takes, and then the services that it leads to
//   - a node or an address, for each endpoint on it
//   - the name of a container, or of anything else that a source has seen
func (c *Controller) Explain(ctx context.Context, subject string) ([]Explanation, error) {
	return inspect.New(c.store).WithSources(c.feeds.states()).Explain(ctx, subject)
}

// ExplainRequest is [Controller.Explain] for a URL, with more of the request. It also says which rule would answer.
func (c *Controller) ExplainRequest(ctx context.Context, r Request) ([]Explanation, error) {
	return inspect.New(c.store).ExplainRequest(ctx, r)
}

// History returns the latest records, oldest first. It keeps 4,096, also through a restart.
func (c *Controller) History() []Record { return c.store.History().Records() }

// Watch yields each record from the time of the call, until ctx ends or Run
// returns. A slow reader blocks nobody: one that falls further behind than
// [Controller.History] reaches gets a record of [KindLost].
func (c *Controller) Watch(ctx context.Context) iter.Seq[Record] { return c.store.History().Watch(ctx) }

// Stats returns counts of the Controller's own work, such as its reloads. For the services' requests, see [Controller.Usage].
func (c *Controller) Stats() Stats { return Stats(c.store.History().Counts()) }
