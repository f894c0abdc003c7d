package spec

// Rules say what to do to the requests of a [Service], or of one [Route].
// Where both have rules, the restrictions of both apply, and otherwise the route's win.
type Rules struct {
	// Use names some of the config's rule sets, whose rules apply too. Their restrictions add up. For any
	// other rule a later set wins over an earlier, and these rules over both. A name that is missing lets nobody in.
	Use []string `json:"use,omitempty" rule:"restriction"`
	// Allow lists the IP addresses and ranges that may connect. Default: all.
	// A list that is empty is rejected, and lets nobody in.
	Allow []string `json:"allow,omitzero" rule:"restriction"`
	// Deny lists the addresses and ranges that may not, even if Allow has them.
	Deny        []string     `json:"deny,omitempty" rule:"restriction"`
	BasicAuth   *BasicAuth   `json:"basic_auth,omitempty" rule:"restriction"`
	ForwardAuth *ForwardAuth `json:"forward_auth,omitempty" rule:"restriction"`
	RateLimit   *RateLimit   `json:"rate_limit,omitempty" rule:"restriction"`
	// MaxConnections answers 429 to a client that has so many requests in flight already. Default: no limit.
	// To bound what an endpoint gets, see [Service.MaxConn].
	MaxConnections int `json:"max_connections,omitempty" rule:"restriction"`
	// Unlimited lists the addresses and ranges that this RateLimit and MaxConnections do not count.
	Unlimited []string `json:"unlimited,omitempty"`
	// MaxBody answers 413 to a request with a larger body. Default: no limit.
	MaxBody Size  `json:"max_body,omitempty" rule:"restriction"`
	CORS    *CORS `json:"cors,omitempty"`

	// ServerNames answers 421 to a request whose TLS was for another name than its host, unless that name is one of these.
	// Each is a name, a "**." wildcard, or "*" for any. One after a "!" is an exception, and the narrowest counts.
	// It is no restriction: the client may ask again, on a new connection.
	ServerNames []string `json:"server_names,omitempty" label:"-"`
	// RedirectHTTPS answers plain HTTP with a 308.
	RedirectHTTPS bool `json:"redirect_https,omitempty"`
	// Redirect and Respond answer in the service's place, so it needs no endpoints.
	Redirect *Redirect `json:"redirect,omitempty"`
	Respond  *Respond  `json:"respond,omitempty"`

	// StripPrefix takes the route's Path off the front of the request's, and sends it as X-Forwarded-Prefix.
	StripPrefix bool    `json:"strip_prefix,omitempty"`
	Rewrite     Rewrite `json:"rewrite,omitzero"`
	// RequestHeaders and ResponseHeaders are set as plain text. An empty value deletes the header.
	RequestHeaders  map[string]string `json:"request_headers,omitempty"`
	ResponseHeaders map[string]string `json:"response_headers,omitempty"`
	// AddRequestHeaders and AddResponseHeaders go beside any of the same name.
	AddRequestHeaders  map[string]string `json:"add_request_headers,omitempty"`
	AddResponseHeaders map[string]string `json:"add_response_headers,omitempty"`
	// ErrorPages has the HTML for statuses that HAProxy itself answers with, such as 503.
	ErrorPages map[int]string `json:"error_pages,omitempty" label:"-"`
	// ErrorPageFiles has the paths of more such pages. It is only for a lb.Config, which follows the files.
	ErrorPageFiles map[int]string `json:"error_page_files,omitempty" label:"-"`
}

// Answers reports whether HAProxy answers in the service's place, by a Redirect or a Respond.
func (r Rules) Answers() bool { return r.Redirect != nil || r.Respond != nil }

// HasEmptyAllow reports whether there is a list, and it has lost its last entry. It is for lbctl's own packages.
func (r Rules) HasEmptyAllow() bool { return r.Allow != nil && len(r.Allow) == 0 }
