// Package address parses the addresses that users write: of endpoints, of listeners, and of ranges of clients.
package address

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/valid"
)

// Endpoint is an IP address or a host name, with a port.
type Endpoint struct {
	IP   netip.Addr
	Name string // empty if IP is set
	Port uint16
}

// Parse reads an endpoint's "host:port".
func Parse(s string) (Endpoint, error) {
	if s == "" {
		return Endpoint{}, valid.ErrRequired
	}
	host, port, err := splitPort(s)
	if err != nil {
		return Endpoint{}, err
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return Endpoint{IP: ip.Unmap(), Port: port}, CheckHost(ip.Unmap())
	}

	name := strings.TrimSuffix(host, ".")
	lastLabel := name[strings.LastIndex(name, ".")+1:]
	if valid.Name(name) != nil || isDigits(lastLabel) {
		return Endpoint{}, fmt.Errorf("%.300q has neither an IP address nor a host name before the port", s)
	}
	return Endpoint{Name: strings.ToLower(host), Port: port}, nil
}

// String returns the one spelling that equal addresses share.
func (e Endpoint) String() string {
	if e.Name == "" {
		return netip.AddrPortFrom(e.IP, e.Port).String()
	}
	return net.JoinHostPort(e.Name, strconv.Itoa(int(e.Port)))
}

// CheckHost refuses an IP address that is not that of one host.
func CheckHost(ip netip.Addr) error {
	// To HAProxy, 0.0.0.0 means whichever address the client connected to.
	if ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
		return fmt.Errorf("%.300s is not the address of one host", ip)
	}
	return nil
}

// ParseBind reads an address to listen on. A port alone means every IPv4 address.
func ParseBind(s string) (netip.AddrPort, error) {
	if s == "" {
		return netip.AddrPort{}, valid.ErrRequired
	}
	if isDigits(s) {
		s = ":" + s
	}
	host, port, err := splitPort(s)
	if err != nil {
		return netip.AddrPort{}, err
	}
	switch strings.ToLower(host) {
	case "", "*":
		host = "0.0.0.0"
	case "localhost":
		host = "127.0.0.1"
	}
	ip, err := netip.ParseAddr(host)
	if err != nil || ip.Zone() != "" {
		return netip.AddrPort{}, fmt.Errorf("%.300q must be an IP address and a port, such as 0.0.0.0:80", s)
	}
	return netip.AddrPortFrom(ip.Unmap(), port), nil
}

func splitPort(s string) (string, uint16, error) {
	host, digits, err := net.SplitHostPort(s)
	if err != nil {
		return "", 0, fmt.Errorf("%.300q must be host:port, such as 127.0.0.1:8080 or [::1]:8080", s)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("the port of %.300q is not a number from 1 to 65535", s)
	}
	return host, uint16(port), nil
}

func isDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }
