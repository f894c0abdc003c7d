package spec

import (
	"fmt"
	"net/netip"
)

// ParseRanges reads a list of IP addresses and ranges. It is for lbctl's own packages.
func ParseRanges(list []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, text := range list {
		prefix, err := parseRange(text)
		if err != nil {
			return nil, fmt.Errorf("%.60q is not an IP address, or a range such as 10.0.0.0/8", text)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func parseRange(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	return netip.ParsePrefix(text)
}

// Nobody returns an allow-list that lets no client in.
func Nobody() []string { return []string{"0.0.0.0/32"} }
