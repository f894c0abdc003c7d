package lb

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// An address is an endpoint's IP address or host name, and its port.
type address struct {
	ip   netip.Addr
	name string
	port uint16
}

func parseAddress(s string) (address, error) {
	if s == "" {
		return address{}, errors.New("is required")
	}
	host, port, err := splitPort(s)
	if err != nil {
		return address{}, err
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return address{ip: ip.Unmap(), port: port}, checkIP(ip.Unmap())
	}
	name := strings.TrimSuffix(host, ".")
	last := name[strings.LastIndex(name, ".")+1:]
	if checkName(name) != nil || strings.Trim(last, "0123456789") == "" {
		return address{}, fmt.Errorf("%.300q has neither an IP address nor a host name before the port", s)
	}
	return address{name: strings.ToLower(host), port: port}, nil
}

func checkIP(ip netip.Addr) error {
	// To HAProxy, 0.0.0.0 means whichever address the client connected to.
	if ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
		return fmt.Errorf("%s is not the address of one host", ip)
	}
	return nil
}

// String returns the one spelling that equal addresses share.
func (a address) String() string {
	if a.name == "" {
		return netip.AddrPortFrom(a.ip, a.port).String()
	}
	return net.JoinHostPort(a.name, strconv.Itoa(int(a.port)))
}

func parseBind(s string) (netip.AddrPort, error) {
	if s == "" {
		return netip.AddrPort{}, errors.New("is required")
	}
	if strings.Trim(s, "0123456789") == "" {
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
		return netip.AddrPort{}, fmt.Errorf("%q must be an IP address and a port, such as 0.0.0.0:80", s)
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
