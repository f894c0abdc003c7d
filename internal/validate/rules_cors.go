package validate

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	maxOrigins   = 200
	maxCORSNames = 2000
)

func checkCORS(c *spec.CORS) error {
	if c == nil {
		return nil
	}
	if len(c.Origins) == 0 || len(c.Origins) > maxOrigins {
		return fault.In("origins", fmt.Errorf("needs from 1 to %d", maxOrigins))
	}
	if len(strings.Join(slices.Concat(c.Methods, c.Headers, c.ExposeHeaders), ",")) > maxCORSNames {
		return fmt.Errorf("its methods and headers are longer than the limit of %d bytes", maxCORSNames)
	}
	var f fault.List
	for _, origin := range c.Origins {
		f.Add("origins", checkOrigin(origin))
	}
	if c.Credentials && slices.Contains(c.Origins, "*") {
		f.Add("credentials", errors.New(`would let every site act for your users: list the origins in place of "*"`))
	}
	checkNames := func(field string, names []string) {
		for _, name := range names {
			if name != "*" {
				f.Add(field, valid.Token(name))
			}
		}
	}
	checkNames("methods", c.Methods)
	checkNames("headers", c.Headers)
	checkNames("expose_headers", c.ExposeHeaders)
	f.Add("max_age", valid.Duration(c.MaxAge))
	return f.Err()
}

func checkOrigin(text string) error {
	if err := valid.Label(text); err != nil {
		return err
	}
	origin, err := address.Origin(text)
	if err != nil || strings.Trim(origin, "*") == "" {
		return err
	}
	u, _ := url.Parse(text)
	return route.ValidateHost(strings.Replace(address.Host(u.Hostname()), "**.", "*.", 1))
}
