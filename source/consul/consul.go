// Package consul is an [lb.Source] that balances the instances which have the tag lbctl.service=NAME.
//
// An endpoint's id is "SERVICE-ID:NODE", since Consul's ids are unique only
// within a node. The source holds a fixed number of connections, however many
// services there are, and never writes to Consul.
package consul

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/lb"
)

// Options configure the source. What they leave out comes from Consul's usual environment variables.
type Options struct {
	// Address is the agent's address, with "https://" in front for TLS. Default "127.0.0.1:8500".
	Address string
	// Token needs service:read and node:read. TokenFile is read in its place, again after each failure, and must not be empty.
	Token, TokenFile string
	// CAFile, CertFile and KeyFile are for TLS, and turn it on.
	CAFile, CertFile, KeyFile string
	// Client, if set, is used in place of all those.
	Client *api.Client
	// Datacenter defaults to the agent's.
	Datacenter string
}

// New returns a source with the given name, which owns what it reports.
func New(name string, options Options) lb.Source { return &source{name: name, options: options} }

type source struct {
	name    string
	options Options
	memory  roster.Memory
}

func (s *source) Name() string { return s.name }

func (s *source) Run(ctx context.Context, sink lb.Sink) error {
	o := s.options
	if o.Client == nil {
		config, err := o.config()
		if err != nil {
			return err
		}
		defer config.Transport.CloseIdleConnections()
		if o.Client, err = api.NewClient(config); err != nil {
			return err
		}
	}
	return follow(ctx, o, sink, &s.memory)
}

func (o Options) config() (*api.Config, error) {
	config := api.DefaultConfig()
	config.Address = cmp.Or(o.Address, config.Address)
	config.Transport.MaxIdleConnsPerHost = maxReads + 3
	if o.CAFile != "" || o.CertFile != "" {
		config.Scheme = "https"
		config.TLSConfig = api.TLSConfig{CAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile}
	}
	if o.TokenFile == "" && o.Token == "" && config.Token == "" {
		o.TokenFile = config.TokenFile // from the environment
	}
	if o.TokenFile != "" {
		token, err := readToken(o.TokenFile)
		if err != nil {
			return nil, err
		}
		o.Token = token
	}
	if o.Token != "" {
		config.Token = o.Token
		config.TokenFile = ""
	}
	return config, nil
}

// readToken refuses an empty file, since Consul answers a request without a token with an empty catalog, and no error.
func readToken(file string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return "", fmt.Errorf("the token file %s is empty", file)
	}
	return token, nil
}
