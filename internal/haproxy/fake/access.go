package fake

import (
	"net/netip"
	"slices"
	"strings"
)

// access is the allow-lists of a backend, as its lines give them.
type access struct {
	ranges  map[string][]netip.Prefix // by the name of the ACL
	denials []denial
}

// A denial refuses the clients that an ACL lacks, on the routes with a tag or, with none, on all.
type denial struct{ acl, tag string }

// read takes the words of one of the backend's lines.
func (a *access) read(f []string) {
	last := f[len(f)-1]
	switch {
	case f[0] == "acl" && f[2] == "src":
		if a.ranges == nil {
			a.ranges = map[string][]netip.Prefix{}
		}
		for _, word := range f[3:] {
			if prefix, err := netip.ParsePrefix(word); err == nil {
				a.ranges[f[1]] = append(a.ranges[f[1]], prefix)
			}
		}
	case f[1] == "deny" && strings.HasPrefix(last, "!"):
		d := denial{acl: last[1:]}
		if i := slices.Index(f, "str"); i > 0 {
			d.tag = f[i+1]
		}
		a.denials = append(a.denials, d)
	}
}

func (a *access) allows(client netip.Addr, tag string) bool {
	return !slices.ContainsFunc(a.denials, func(d denial) bool {
		listed := slices.ContainsFunc(a.ranges[d.acl], func(p netip.Prefix) bool { return p.Contains(client) })
		return !listed && (d.tag == "" || d.tag == tag)
	})
}
