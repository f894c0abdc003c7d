package compile

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

// Origin returns an origin as a browser would send it.
func Origin(text string) (string, error) {
	if text == "*" || text == "**" {
		return text, nil
	}
	if err := valid.Label(text); err != nil {
		return "", err
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme == "" || u.Hostname() == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		return "", fmt.Errorf("%.300q is not a scheme and a host, such as https://app.example.com", text)
	}
	host := route.Host(u.Hostname())
	if err := route.ValidateHost(strings.Replace(host, "**.", "*.", 1)); err != nil {
		return "", err
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port := u.Port(); port != "" && port != map[string]string{"http": "80", "https": "443"}[u.Scheme] {
		host += ":" + port
	}
	return u.Scheme + "://" + host, nil
}

func cors(c *spec.CORS) *rules.CORS {
	if c == nil {
		return nil
	}
	out := &rules.CORS{
		Methods:     strings.Fields(strings.ToUpper(strings.Join(c.Methods, " "))),
		Headers:     c.Headers,
		Expose:      c.ExposeHeaders,
		Credentials: c.Credentials,
		MaxAge:      c.MaxAge,
	}
	for _, text := range c.Origins {
		origin, _ := Origin(text)
		out.Origins = append(out.Origins, origin)
	}
	return out
}
