package spec

import (
	"time"
)

// Redirect answers with another URL. What it leaves out stays as the client had it, and so does the query.
type Redirect struct {
	// Scheme is http or https. If it changes, so does the port.
	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host,omitempty"`
	Port   int    `json:"port,omitempty"`
	// Path and Prefix are as in [Rewrite].
	Path   string `json:"path,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	// Status is 301, 302, 303, 307 or 308. Default 302.
	Status int `json:"status,omitempty"`
}

// Rewrite changes a request on its way to the service.
type Rewrite struct {
	// Path replaces the whole path. For a [Regex] route, $1 to $9 stand for the pattern's groups.
	// It may have a query, which the request's own then follows. A "?" at its end drops the request's.
	Path string `json:"path,omitempty"`
	// Prefix replaces the route's path at the front of the request's.
	Prefix string `json:"prefix,omitempty"`
	// Host replaces the Host header.
	Host string `json:"host,omitempty"`
}

// Respond gives a fixed answer.
type Respond struct {
	// Status is from 200 to 599. Default 200.
	Status int `json:"status,omitempty"`
	// Body is up to 4,000 bytes.
	Body string `json:"body,omitempty"`
	// ContentType is the type of a Body. Default "text/plain; charset=utf-8".
	ContentType string `json:"content_type,omitempty"`
}

// CORS lets pages of other origins call the service. HAProxy answers preflights, and replaces the service's own CORS headers.
type CORS struct {
	// Origins are such as "https://app.example.com", or "https://*.example.com" for any one label,
	// or "https://**.example.com" for up to four. "*" is every origin, and so is "**", even with Credentials.
	Origins []string `json:"origins"`
	// Methods and Headers are those that a page may use, beyond the ones that need no leave. Either may have "*".
	Methods []string `json:"methods,omitempty"`
	Headers []string `json:"headers,omitempty"`
	// ExposeHeaders are the headers of a response that a page may read.
	ExposeHeaders []string `json:"expose_headers,omitempty"`
	// Credentials lets it send cookies. It cannot go with the origin "*".
	Credentials bool `json:"credentials,omitempty"`
	// MaxAge is how long a browser may keep the answer to a preflight. Default: the browser's.
	MaxAge time.Duration `json:"max_age,omitempty"`
}
