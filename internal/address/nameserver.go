package address

import (
	"fmt"
	"net/netip"
)

// Nameserver returns the address and port of a DNS server, whose port may be left out.
func Nameserver(text string) (string, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(ip, 53).String(), nil
	}
	if _, err := netip.ParseAddrPort(text); err != nil {
		return "", fmt.Errorf("%.300q is not an IP address, with or without a port", text)
	}
	return text, nil
}
