// Package validate has a function for each definition of package spec. Each reports every
// fault that it finds as a [spec.FieldError]. The checks of single values are in package valid.
package validate

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

const maxRetries = 100

// MaxUnserved is the longest that requests may wait for an endpoint.
const MaxUnserved = 5 * time.Minute

// Service checks a service's settings and routes. With no listeners, it does not check the routes against them.
func Service(s spec.Service, listeners route.Listeners) error {
	var f fault.List
	f.Add("backend", valid.OneOf(s.Backend, spec.BackendExisting))
	if s.IsExisting() {
		f.Add("backend", checkExisting(s))
	}
	f.Add("protocol", valid.OneOf(s.Protocol, spec.HTTP, spec.HTTP2, spec.GRPC, spec.TCP))
	if s.HashHeader != "" && s.Balance != spec.HashHeader {
		f.Add("hash_header", errors.New(`goes with "balance: header"`))
	}
	f.Add("maxconn", valid.Count(s.MaxConn, 1_000_000))
	if s.Retries != nil && (*s.Retries < 0 || *s.Retries > maxRetries) {
		f.Add("retries", fmt.Errorf("%d is not from 0 to %d", *s.Retries, maxRetries))
	}
	f.Add("tls", checkEndpointTLS(s.TLS))
	if sticky := s.Sticky; sticky.Cookie == "" && sticky != (spec.Sticky{Secret: sticky.Secret}) {
		f.Add("sticky.cookie", valid.ErrRequired)
	}
	f.Add("slow_start", valid.Duration(s.SlowStart))
	f.Add("timeouts", checkTimeouts(s.Timeouts))
	f.Add("health", checkHealth(s.Health))
	f.Add("drain_timeout", valid.Duration(s.DrainTimeout))
	f.Add("rejoin_after", valid.Duration(s.RejoinAfter))
	f.Add("", compile.Pool(s, listeners, nil).Validate()) // it refuses the values that cannot be written to a config

	mode := compile.Mode(s, listeners)
	f.Add("", checkRules(s.Rules, mode))
	for i, r := range s.Routes {
		err := Route(r, listeners, mode)
		if err == nil && !r.Answers() && r.Rewrite.Path == "" { // the service's own change to the path applies
			err = checkPathChange(s.Rules, compile.Match(r))
		}
		if err == nil {
			err = checkCounters(s.Rules, r.Rules)
		}
		f.AddAt("routes", i, err)
	}
	f.Add("", checkTwins(s.Routes))
	return f.Err()
}

func checkTimeouts(t spec.Timeouts) error {
	var f fault.List
	f.Add("connect", valid.Duration(t.Connect))
	f.Add("response", valid.Duration(t.Response))
	f.Add("queue", valid.Duration(t.Queue))
	f.Add("tunnel", valid.Duration(t.Tunnel))
	if t.Unserved != nil && (*t.Unserved < 0 || *t.Unserved > MaxUnserved) {
		f.Add("unserved", fmt.Errorf("%s is not from 0s to 5m", *t.Unserved))
	}
	return f.Err()
}

func checkEndpointTLS(t *spec.EndpointTLS) error {
	if t == nil {
		return nil
	}
	var f fault.List
	if t.CA != "" {
		_, err := certs.Authorities(t.CA)
		f.Add("ca", err)
	}
	if t.Certificate != "" {
		_, err := certs.Parse(t.Certificate)
		f.Add("certificate", err)
	}
	return f.Err()
}

func checkExisting(s spec.Service) error {
	s.Name, s.Backend, s.Endpoints, s.DrainTimeout, s.RejoinAfter = "", "", nil, 0, 0
	if rest, _ := json.Marshal(s); string(rest) != `{"name":""}` {
		return errors.New("its routes, rules, check and other settings are those of your own config: " +
			"give it only endpoints, drain_timeout and rejoin_after")
	}
	return nil
}
