package spec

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
}

// ExternalAccount is the credentials that an authority gives out for binding.
type ExternalAccount struct {
	// KeyID names the account that the authority has already.
	KeyID string `json:"key_id"`
	// HMACKey is in URL-safe base64, as authorities give it.
	HMACKey string `json:"hmac_key"`
}
