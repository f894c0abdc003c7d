package spec

import (
	"time"
)

// Listener is a port on which HAProxy takes traffic.
type Listener struct {
	Name string `json:"name"`
	// Bind is an IP address and port, such as "127.0.0.1:8080" or "[::]:80".
	// A port alone means every IPv4 address.
	Bind string `json:"bind"`
	// Protocol is [HTTP], [HTTPS], [TCP], [TLS] or [SNI]. Default HTTP.
	Protocol Protocol `json:"protocol,omitempty"`
	// Certificates lists files and folders, which are followed as they change.
	// The first certificate is for clients that no other fits.
	Certificates []string `json:"certificates,omitempty"`
	// ACME gets a certificate for each exact host of its routes that has no other, or one near its end. See lb.Config.ACME.
	ACME bool `json:"acme,omitempty"`
	// ClientCAFile has the authorities from which each client must show a certificate. It is followed as it changes.
	ClientCAFile string `json:"client_ca_file,omitempty"`
	// ClientCA is their PEM, in place of a file.
	ClientCA string `json:"client_ca,omitempty"`
	// ClientOptional asks each client for such a certificate, and admits it with any or none. So it restricts nothing.
	ClientOptional bool `json:"client_optional,omitempty"`
	// Use names rule sets for all of its routes. Their restrictions add up with a service's and a route's, whose other rules win.
	Use []string `json:"use,omitempty"`
	// AcceptProxy requires the PROXY protocol of every client, and believes it.
	AcceptProxy bool `json:"accept_proxy,omitempty"`
	// TrustedProxies lists the IP addresses and ranges whose X-Forwarded headers are believed.
	TrustedProxies []string `json:"trusted_proxies,omitempty"`
	// StrictForwarding replaces a client's X-Real-IP and X-Forwarded-Host, and deletes Forwarded
	// and the other headers in which it can lie about itself. Default: true, for http and https.
	StrictForwarding *bool `json:"strict_forwarding,omitempty"`
	// RedirectHTTPS makes an http listener answer with a 308, except for ACME's challenges.
	RedirectHTTPS bool `json:"redirect_https,omitempty"`
	// HSTS is how long browsers are to keep to HTTPS for the hosts of an https listener. Default: they are not told.
	HSTS time.Duration `json:"hsts,omitempty"`
	// ServerHeader is the value of a Server header for the responses that have none. Default: none is added.
	ServerHeader string `json:"server_header,omitempty"`
	// ClientTimeout is how long a client may be silent. Default 60s.
	ClientTimeout time.Duration `json:"client_timeout,omitempty"`
	// ErrorPages is as in [Rules], and also covers the 404 for a request with no route.
	ErrorPages map[int]string `json:"error_pages,omitempty"`
	// ErrorPageFiles has the paths of more such pages.
	ErrorPageFiles map[int]string `json:"error_page_files,omitempty"`
	// Snippet is HAProxy config for the frontend, written as given.
	Snippet string `json:"snippet,omitempty"`
}

// Protocol is what a listener or a service speaks.
type Protocol string

// The protocols.
const (
	HTTP  Protocol = "http"
	TCP   Protocol = "tcp"
	HTTPS Protocol = "https" // for listeners: HTTP/1.1 or HTTP/2 over TLS
	TLS   Protocol = "tls"   // for listeners: TCP over TLS, routed by server name
	SNI   Protocol = "sni"   // for listeners: TLS that is passed through, routed by server name
	HTTP2 Protocol = "http2" // for services
	GRPC  Protocol = "grpc"  // for services: the same as HTTP2
)
