package spec

import (
	"time"
)

// BasicAuth asks for a name and a password.
type BasicAuth struct {
	// Users are lines as htpasswd writes them, with bcrypt, SHA-crypt, $apr1$ or {SHA}.
	Users []string `json:"users,omitempty"`
	// File has more such lines. It can be used only in a config, which follows it, and in a file of services.
	File string `json:"file,omitempty" label:"-"`
	// Realm is the name that browsers may show. Default "Restricted".
	Realm string `json:"realm,omitempty"`
}

// ForwardAuth shows each request's headers to another server. With a 2xx the request goes
// on, with a 3xx or 4xx the client gets that answer, and otherwise it gets 503.
type ForwardAuth struct {
	// Service is the one to ask, at Path. Default path: "/".
	Service string `json:"service,omitempty"`
	Path    string `json:"path,omitempty"`
	// URL is asked in place of a service.
	URL string `json:"url,omitempty"`
	// CopyHeaders go from its answer to the request. A client can never supply them.
	CopyHeaders []string `json:"copy_headers,omitempty"`
	// SignIn is a URL to which the client is redirected in place of a 401. In it, and in the query of URL or Path,
	// {scheme}, {host} and {method} stand for the request's, {uri} for its path and query,
	// and {escaped_uri} for those as a parameter's value.
	SignIn string `json:"sign_in,omitempty"`
}

// RateLimit answers 429 to a client that sends too many requests. Each balancer of a fleet counts by itself.
type RateLimit struct {
	// Requests is how many may come in a period.
	Requests int `json:"requests"`
	// Per is that period, from 1s to 24h. Default 1s.
	Per time.Duration `json:"per,omitempty"`
	// Header counts by its value, for the requests that have it, in place of the client's address.
	Header string `json:"header,omitempty"`
}

// Size is a number of bytes. A file or label can also give it as "10MB", where a KB has 1,024.
type Size int64
