// Package lb keeps HAProxy in step with a changing set of endpoints, and sees
// to it that an endpoint which restarts always gets traffic again.
//
// A [Controller] holds a store of services and endpoints. [Event] values and
// [Snapshot] values change the store atomically, and each change has a
// [Revision]. [Controller.Run] owns HAProxy: it sends each change over the
// socket, reads it back, and reloads when it must. [Controller.Wait] returns
// once a revision is live.
//
// The plain data, such as [Service] and [Event], is declared in package [github.com/lbctl/lbctl/lb/spec],
// which documents its fields.
//
// # Re-adds
//
// A drain belongs to one run of an endpoint. When the endpoint comes back, its
// generation rises, it returns to rotation through the socket, and a reload is
// forced, even if the config file has not changed. See [Add] for what counts
// as coming back.
//
// # Concurrency
//
// All methods of Controller and Sink may be called from any goroutine, before
// and during Run. Changes take effect in the order of their revisions. Values
// that are passed in or returned are copies. The package has no global state
// and handles no signals, so one process may run several Controllers, each with
// its own StateDir.
package lb
