package spec

import (
	"time"
)

// Route sends requests to a service. With no Host and no Path it is the listener's default.
//
// The most specific route wins: an exact host, then the longest wildcard, then any host. For one host an exact
// path wins, then the longest pattern, then the longest prefix; and for one path a route with Methods, then
// the one with the most Headers, Query and Cookies, in that order, and then the oldest.
//
// A route keeps the restrictions of those that it wins over by a pattern or by conditions.
type Route struct {
	// ID is the owner's own name for it, which a [Problem] repeats. Several routes may have one.
	ID string `json:"id,omitempty"`
	// Created is its age, for balancers that must agree on the oldest whichever they heard of first.
	// The routes that have none count as older than all that have, and go by their arrival.
	Created time.Time `json:"created,omitzero"`
	// Listener names the listener. Default: each of the config's HTTP listeners that asks
	// for no client certificate or, if there is none that could serve it, each that does.
	Listener string `json:"listener,omitempty"`
	// Host is a name or an IP address. "*." in front of a name takes any one label, and "**." one or more.
	Host string `json:"host,omitempty"`
	// Path matches on whole segments: /api takes /api/x, not /apix.
	Path string `json:"path,omitempty"`
	// Match is how Path is compared. Default [Prefix].
	Match Match `json:"match,omitempty"`
	// Methods lists the methods that it takes. Default: all.
	Methods []string `json:"methods,omitempty"`
	// Headers, Query and Cookies are those that a request must all have, with just these values.
	Headers map[string]string `json:"headers,omitempty"`
	Query   map[string]string `json:"query,omitempty"`
	Cookies map[string]string `json:"cookies,omitempty"`
	// Split shares the requests between up to eight services, which need not include this one.
	Split    []Share       `json:"split,omitempty"`
	Timeouts RouteTimeouts `json:"timeouts,omitzero"`
	Rules
}

// RouteTimeouts are a route's own limits on waiting.
type RouteTimeouts struct {
	// Response is how long an endpoint may be silent. Default: the service's.
	Response time.Duration `json:"response,omitempty"`
}

// Match is how a route's path is compared.
type Match string

// The ways to compare a path.
const (
	Prefix Match = "prefix"
	Exact  Match = "exact"
	Regex  Match = "regex" // a pattern in the syntax of package regexp, which must match the whole path
)

// Share is one service's part of a route that is split.
type Share struct {
	Service string `json:"service"`
	// Weight is relative to the others', from 0 to 10,000.
	Weight int `json:"weight"`
}
