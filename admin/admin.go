// Package admin serves a Controller's HTTP API, with its dashboard, its probes and its metrics.
// The lbctl command can be a client of it, with --url.
package admin

import (
	"net/http"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/lb"
)

// Options configure a [Handler].
type Options struct {
	// Token is what a client must send, as "Authorization: Bearer TOKEN", to make a change or to read from another
	// machine. A browser gives it as the password. Default: none, so nothing can be changed, and only loopback can read.
	Token string
	// ReadToken is a second token, which can only read. Default: none.
	ReadToken string
	// Fleet is the Controller's member, if it is in a fleet. Changes then go through it.
	Fleet *fleet.Member
}

// Handler returns the API, which must be served at the root of its host. Anyone may use /healthz and /readyz.
func Handler(controller *lb.Controller, options Options) http.Handler {
	api := &httpapi.API{Controller: controller, Fleet: options.Fleet}
	tokens := httpapi.Tokens{
		Full:    func() string { return options.Token },
		Read:    func() string { return options.ReadToken },
		Setting: "admin.Options.Token",
	}
	return httpapi.Guard(tokens, api.Handler())
}
