package spec

import (
	"github.com/libdns/libdns"
)

// ACME says where the listeners that have it on get their certificates. Using it accepts that authority's terms of service.
type ACME struct {
	// Email is given to the authority when the account is made. Default: none.
	Email string `json:"email,omitempty"`
	// Directory is the authority's URL. Default: that of Let's Encrypt.
	Directory string `json:"directory,omitempty"`
	// CAFile has more authorities to trust for that URL.
	CAFile string `json:"ca_file,omitempty"`
	// EAB is for an authority that requires external account binding.
	EAB ExternalAccount `json:"eab,omitzero"`
	// DNS proves each host by a record in its zone. Default: by a request to port 80, which cannot give a wildcard.
	DNS DNSChallenge `json:"dns,omitzero"`
}

// DNSChallenge is how to answer the challenges of DNS-01.
type DNSChallenge struct {
	// Client writes the records. It can be any provider of the libdns project.
	// With DuckDNS's, which holds one value at a time, the orders take turns.
	Client DNSClient `json:"-"`
	// Provider is what messages call it. Default: the client's type.
	Provider string `json:"provider,omitempty"`
	// Resolvers are the servers on which to wait for a record, each an IP address with or without a port. Default:
	// the zone's own.
	Resolvers []string `json:"resolvers,omitempty"`
}

// DNSClient adds records to a zone, beside any of the same name, and deletes them.
type DNSClient interface {
	libdns.RecordAppender
	libdns.RecordDeleter
}

// ExternalAccount is the credentials that an authority gives out for binding.
type ExternalAccount struct {
	// KeyID names the account that the authority has already.
	KeyID string `json:"key_id"`
	// HMACKey is in URL-safe base64, as authorities give it.
	HMACKey string `json:"hmac_key"`
}
