package spec

// Certificate is a TLS certificate with its key. A client gets the one that has
// the server name that it asks for; of several, the valid one that expires last.
type Certificate struct {
	// Name tells it from the owner's others. A new PEM under the same Name is a renewal.
	Name string `json:"name"`
	// PEM holds the chain and the private key, in any order.
	PEM string `json:"pem"`
	// Hosts are the server names that get it. Default: all that it has.
	Hosts []string `json:"hosts,omitempty"`
	// Listener names the listener. Default: each of the config's that ends TLS.
	Listener string `json:"listener,omitempty"`
	// Default makes it the one for clients that no other fits, unless the listener has files of its own.
	Default bool `json:"default,omitempty"`
}
