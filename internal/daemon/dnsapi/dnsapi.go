// Package dnsapi makes the client for each DNS provider that the config file can name.
package dnsapi

import (
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"

	"github.com/libdns/duckdns"
)

// New returns nil if the settings name no provider. It calls nobody.
func New(d config.DNS) lb.DNSClient {
	for _, credential := range []string{d.Token, d.SecretAccessKey, d.Key} {
		secret.Hide(credential) // DuckDNS's errors quote the token
	}
	switch d.Provider {
	case config.Cloudflare:
		return &cloudflareAPI{token: d.Token}
	case config.Route53:
		return newRoute53(d)
	case config.DuckDNS:
		return &duckdns.Provider{APIToken: d.Token}
	case config.RFC2136:
		return &updater{d}
	case config.Command:
		return &command{words: d.Command}
	default:
		return nil
	}
}
