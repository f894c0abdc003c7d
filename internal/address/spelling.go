package address

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// tooLong is past every limit, so such text is left as it is, to be refused.
const tooLong = 1 << 16

// Host returns the one spelling by which a host is routed: lower-case ASCII, with no trailing dot and no brackets.
// A wildcard keeps its stars.
func Host(host string) string {
	if len(host) > tooLong {
		return host
	}
	if ip, ok := IPv6(host); ok {
		return ip.String()
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		name := strings.TrimLeft(host, "*.")
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			host = strings.TrimSuffix(host, name) + ascii
		}
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// IPv6 reports whether a host is such an address, in brackets or not.
func IPv6(host string) (netip.Addr, bool) {
	if !strings.Contains(host, ":") {
		return netip.Addr{}, false
	}
	ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]"))
	return ip, err == nil && ip.Zone() == ""
}

var respelt = regexp.MustCompile(`%[[:xdigit:]]{2}|[^[:ascii:]]`)

// Path returns the one spelling by which a path is routed: what need not be
// escaped is not, what is not ASCII is, and the escapes are in upper case.
func Path(path string) string {
	if len(path) > tooLong || !strings.ContainsFunc(path, func(r rune) bool { return r == '%' || r > '~' }) {
		return path
	}
	return respelt.ReplaceAllStringFunc(path, func(found string) (text string) {
		if found[0] != '%' {
			for _, c := range []byte(found) {
				text += fmt.Sprintf("%%%02X", c)
			}
			return text
		}
		code, _ := strconv.ParseUint(found[1:], 16, 8)
		if plain := string(rune(code)); strings.Contains(needsNoEscape, plain) {
			return plain
		}
		return strings.ToUpper(found)
	})
}

// needsNoEscape has what a server takes for the same in a path, whether or not it is escaped.
const needsNoEscape = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!$&'()+,:=@"

// Origin returns an origin as a browser would send it, or a star or two as they are. It does not check the host.
func Origin(text string) (string, error) {
	if text == "*" || text == "**" {
		return text, nil
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme == "" || u.Hostname() == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		return "", fmt.Errorf("%.300q is not a scheme and a host, such as https://app.example.com", text)
	}
	host := Host(u.Hostname())
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port := u.Port(); port != "" && port != map[string]string{"http": "80", "https": "443"}[u.Scheme] {
		host += ":" + port
	}
	return u.Scheme + "://" + host, nil
}
