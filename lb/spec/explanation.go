package spec

import (
	"net/http"
	"net/netip"
	"time"
)

// Explanation says whether one thing gets traffic and, if it does not, where that stops.
// Its texts are for people, and their wording may change.
type Explanation struct {
	// Subject is a service, an endpoint, a URL, or something that a source passed over.
	Subject string `json:"subject"`
	// Service and ID are set if it is a service, or an endpoint.
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	// Verdict sums it up in a few words, as in "gets traffic" or "stops at: rule, with 403".
	Verdict string `json:"verdict"`
	// Status is set for a URL that HAProxy answers by itself.
	Status int `json:"status,omitempty"`
	// OK is whether all the steps are.
	OK    bool   `json:"ok"`
	Steps []Step `json:"steps"`
	// Caveat is set for what passes a step and may still not be served, as in "gets 301 from a redirect".
	Caveat string `json:"caveat,omitempty"`
	// Since and By say when and on whose word it came to be so, where that is known.
	Since time.Time `json:"since,omitzero"`
	By    string    `json:"by,omitempty"`
	// Cure is the command, or else the advice, for the first step that is not OK.
	Cure string `json:"cure,omitempty"`
}

// Step is one stage on the way to traffic.
type Step struct {
	// Stage is source, store, config, haproxy, health or traffic for an endpoint,
	// and listener, certificate, route, rule, endpoints or traffic for the rest.
	Stage  string `json:"stage"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// Request is an HTTP request for lb.Controller.ExplainRequest.
type Request struct {
	URL string
	// Method defaults to GET.
	Method string
	Header http.Header
	// Client is the address that it is from. Without one, lists of addresses are shown and not applied.
	Client netip.Addr
}
