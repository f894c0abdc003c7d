package config

import (
	"encoding/base64"
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// ACME is [lb.ACME] as the file has it.
type ACME struct {
	lb.ACME
	// DNS proves each host by a record in its zone, which also serves for wildcards,
	// and for hosts that the internet cannot reach.
	DNS DNS `json:"dns,omitzero"`
}

// DNS is a provider, with its credentials. A key with a "for" tag belongs to the providers that it lists.
type DNS struct {
	Provider DNSProvider `json:"provider"`
	// Resolvers are the servers on which to wait for a record, each an IP address with or without a port. Default:
	// the zone's own.
	Resolvers []string `json:"resolvers,omitempty"`

	Token string `json:"token,omitempty" for:"cloudflare duckdns"`

	AccessKeyID     string `json:"access_key_id,omitempty" for:"route53"`
	SecretAccessKey string `json:"secret_access_key,omitempty" for:"route53"`
	Region          string `json:"region,omitempty" for:"route53"`
	HostedZoneID    string `json:"hosted_zone_id,omitempty" for:"route53"`

	Server       string       `json:"server,omitempty" for:"rfc2136"`
	KeyName      string       `json:"key_name,omitempty" for:"rfc2136"`
	KeyAlgorithm KeyAlgorithm `json:"key_algorithm,omitempty" for:"rfc2136"`
	Key          string       `json:"key,omitempty" for:"rfc2136"`

	Command []string `json:"command,omitempty" for:"command"`
}

// DNSProvider is the way in which a zone's records are written.
type DNSProvider string

// The providers.
const (
	Cloudflare DNSProvider = "cloudflare"
	Route53    DNSProvider = "route53"
	DuckDNS    DNSProvider = "duckdns"
	RFC2136    DNSProvider = "rfc2136"
	Command    DNSProvider = "command"
)

// KeyAlgorithm is that of a TSIG key.
type KeyAlgorithm string

// The algorithms.
const (
	HMACSHA1   KeyAlgorithm = "hmac-sha1"
	HMACSHA256 KeyAlgorithm = "hmac-sha256"
	HMACSHA384 KeyAlgorithm = "hmac-sha384"
	HMACSHA512 KeyAlgorithm = "hmac-sha512"
)

func (a *ACME) resolvePaths(file string) {
	a.CAFile = resolvePath(file, a.CAFile)
	if command := a.DNS.Command; len(command) > 0 && strings.Contains(command[0], "/") {
		command[0] = resolvePath(file, command[0])
	}
}

// forLibrary has no client for the provider, which the daemon makes.
func (a *ACME) forLibrary() lb.ACME {
	out := a.ACME
	out.DNS = lb.DNSChallenge{Provider: string(a.DNS.Provider), Resolvers: a.DNS.Resolvers}
	return out
}

func (c checker) dns(d DNS) {
	if reflect.ValueOf(d).IsZero() {
		return
	}
	if !slices.Contains([]DNSProvider{Cloudflare, Route53, DuckDNS, RFC2136, Command}, d.Provider) {
		c.require(false, "provider", "%.300q is not one of cloudflare, route53, duckdns, rfc2136, command", d.Provider)
		return
	}
	c.keysFor(reflect.ValueOf(d), "the provider", string(d.Provider))
	switch d.Provider {
	case Cloudflare, DuckDNS:
		c.require(d.Token != "", "token", "is required")
	case Route53:
		c.require((d.AccessKeyID == "") == (d.SecretAccessKey == ""), "access_key_id", "goes with secret_access_key")
	case RFC2136:
		c.rfc2136(d)
	case Command:
		c.require(len(d.Command) > 0 && d.Command[0] != "", "command", "is required")
	}
}

func (c checker) rfc2136(d DNS) {
	c.require(d.Server != "", "server", "is required")
	c.require(d.KeyName != "", "key_name", "is required")
	key, err := base64.StdEncoding.DecodeString(d.Key)
	c.require(err == nil && len(key) > 0, "key", "is required, in base64")
	known := slices.Contains([]KeyAlgorithm{"", HMACSHA1, HMACSHA256, HMACSHA384, HMACSHA512}, d.KeyAlgorithm)
	c.require(known, "key_algorithm", "%.300q is not one of hmac-sha1, hmac-sha256, hmac-sha384, hmac-sha512", d.KeyAlgorithm)
}
