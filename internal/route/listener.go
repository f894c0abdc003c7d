package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/render"
)

// Listener is what routing must know of one.
type Listener struct {
	Name string
	// Protocol is http, https, tcp, tls or sni.
	Protocol string
	// Bind is its address, as the user wrote it.
	Bind string
	// Use names the rule sets for all of its routes.
	Use []string
	// ByName keeps off the routes that name no listener.
	ByName bool
	// Verifies is whether it requires a certificate of each client, and Redirects whether it sends every request to HTTPS.
	Verifies, Redirects bool
}

// Mode returns the layer at which it routes.
func (l Listener) Mode() render.Mode {
	switch l.Protocol {
	case "tcp", "tls", "sni":
		return render.TCP
	default:
		return render.HTTP
	}
}

// Admits reports why a route to a service of the given mode cannot be on the listener.
func (l Listener) Admits(m Match, mode render.Mode) error {
	switch {
	case l.Mode() != mode:
		return fmt.Errorf("listener %q is %s, and the service is %s", l.Name, l.Protocol, mode)
	case l.Protocol == "tcp" && (m.Host != "" || m.Path != ""):
		return fmt.Errorf("listener %q is tcp, and sees no host or path", l.Name)
	case mode == render.TCP && m.Path != "":
		return fmt.Errorf("listener %q is %s, and sees no path", l.Name, l.Protocol)
	case mode == render.TCP && m.count() > 0:
		return fmt.Errorf("listener %q is %s, and sees no method, header, query or cookie", l.Name, l.Protocol)
	default:
		return nil
	}
}

// Listeners are in the config's order.
type Listeners []Listener

// For returns the listeners that a route is on, given the listener that it names, if any.
//
// A route that names none must not seem to be behind a client certificate while it is open elsewhere.
// So it is on the listeners that require one only if no other could serve it.
func (all Listeners) For(name string) Listeners {
	var on, verifying Listeners
	for _, l := range all {
		switch {
		case name != "" && l.Name == name:
			return Listeners{l}
		case name != "" || l.Mode() != render.HTTP || l.ByName:
		case l.Verifies:
			verifying = append(verifying, l)
		default:
			on = append(on, l)
		}
	}
	if len(verifying) > 0 && !slices.ContainsFunc(on, func(l Listener) bool { return !l.Redirects }) {
		return verifying
	}
	return on
}

// ParseURL reads the URL of a request.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "tcp", "tls"}, u.Scheme) {
		return nil, fmt.Errorf("%.300q is not a URL that begins with http://, https://, tcp:// or tls://", text)
	}
	return u, nil
}

// SentPath returns a URL's path as a client sends it. Unlike [url.URL.EscapedPath], it leaves
// such characters as a backslash as they were written, since HAProxy matches them so.
func SentPath(u *url.URL) string {
	if u.RawPath == "" {
		return cmp.Or(u.EscapedPath(), "/")
	}
	return unsendable.ReplaceAllStringFunc(u.RawPath, url.PathEscape)
}

var unsendable = regexp.MustCompile(`[^!-~]+`)

// Taking returns the listener that takes a URL. It goes by the port and then,
// if none has that, by the scheme alone, since a port may be forwarded.
func (all Listeners) Taking(u *url.URL) (Listener, error) {
	var best Listener
	var bestFit int
	var described []string
	for _, l := range all {
		described = append(described, fmt.Sprintf("%s (%s on %s)", l.Name, l.Protocol, l.Bind))
		if fit := l.fit(u); fit > bestFit {
			best = l
			bestFit = fit
		}
	}
	if len(all) == 0 {
		return best, errors.New("lbctl has none")
	}
	if bestFit == 0 {
		return best, fmt.Errorf("none takes %s on port %s: there is %s", u.Scheme, portOf(u), strings.Join(described, ", "))
	}
	return best, nil
}

// fit is 0 if the listener cannot take a URL, and is higher the more likely it is to be the one meant.
func (l Listener) fit(u *url.URL) int {
	wantsTLS := u.Scheme == "https" || u.Scheme == "tls"
	if l.Protocol != "tcp" && wantsTLS == (l.Protocol == "http") {
		return 0
	}
	bind, _ := address.ParseBind(l.Bind)
	ip, _ := netip.ParseAddr(u.Hostname())
	samePort := fmt.Sprint(bind.Port()) == portOf(u)
	switch {
	case samePort && bind.Addr() == ip:
		return 3
	case samePort:
		return 2
	case u.Port() == "" && l.Protocol == u.Scheme:
		return 1
	default:
		return 0
	}
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
