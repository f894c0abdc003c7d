package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Ranges is a list of clients' addresses. It never changes. A nil one has every address, and an empty one none.
type Ranges struct {
	id string
	// prefixes are IPv6 ones, in order, and none is within another.
	prefixes []netip.Prefix
}

// NewRanges returns nil for an empty list, since that allows all.
func NewRanges(list []netip.Prefix) *Ranges {
	if len(list) == 0 {
		return nil
	}
	prefixes := make([]netip.Prefix, len(list))
	for i, p := range list {
		prefixes[i] = netip.PrefixFrom(netip.AddrFrom16(p.Addr().As16()), p.Bits()+128-p.Addr().BitLen()).Masked()
	}
	return outermostOf(prefixes)
}

func outermostOf(prefixes []netip.Prefix) *Ranges {
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	outermost := prefixes[:1]
	for _, p := range prefixes[1:] {
		if !outermost[len(outermost)-1].Overlaps(p) {
			outermost = append(outermost, p)
		}
	}
	return rangesOf(outermost)
}

func rangesOf(prefixes []netip.Prefix) *Ranges {
	return &Ranges{id: Digest(fmt.Sprint(prefixes)), prefixes: prefixes}
}

// Has reports whether a list that is not nil has an address.
func (r *Ranges) Has(client netip.Addr) bool {
	return slices.ContainsFunc(r.prefixes, func(p netip.Prefix) bool { return p.Contains(netip.AddrFrom16(client.As16())) })
}

// IsEmpty reports whether it is a list, and no client can be in it.
func (r *Ranges) IsEmpty() bool {
	hasClients := func(p netip.Prefix) bool { return !p.IsSingleIP() || !p.Addr().Unmap().IsUnspecified() }
	return r != nil && !slices.ContainsFunc(r.prefixes, hasClients)
}

func (r *Ranges) String() string {
	const most = 10
	var words []string
	for _, p := range r.prefixes[:min(len(r.prefixes), most)] {
		words = append(words, asWritten(p).String())
	}
	if len(r.prefixes) > most {
		words = append(words, fmt.Sprintf("and %d more", len(r.prefixes)-most))
	}
	return strings.Join(words, ", ")
}

// Union returns the addresses that are in either. Here a nil list has none.
func (r *Ranges) Union(other *Ranges) *Ranges {
	if r == nil || other == nil {
		return cmp.Or(r, other)
	}
	return outermostOf(slices.Concat(r.prefixes, other.prefixes))
}

// Intersect returns the addresses that are in both.
func (r *Ranges) Intersect(other *Ranges) *Ranges {
	switch {
	case r == nil:
		return other
	case other == nil || other.id == r.id:
		return r
	}
	var both []netip.Prefix
	a, b := r.prefixes, other.prefixes
	for len(a) > 0 && len(b) > 0 {
		if a[0].Bits() < b[0].Bits() {
			a, b = b, a // so that a's is the narrower
		}
		switch {
		case a[0].Overlaps(b[0]):
			both = append(both, a[0])
			a = a[1:]
		case a[0].Addr().Less(b[0].Addr()):
			a = a[1:]
		default:
			b = b[1:]
		}
	}
	return rangesOf(both)
}

// The verdicts with which the values of [RangeMap] begin.
const (
	passes = "pass"
	fails  = "refuse"
)

// part gives the clients on the list a verdict, and all others the opposite. Its keys are beginnings of "ID/ADDRESS",
// with the address in hexadecimal, since a map of IP addresses could hold only one list. The longest key wins.
// A range that ends within a digit takes up to eight entries.
func (r *Ranges) part(verdict string) Part {
	id := Digest(verdict + r.id)
	return Part{ID: id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		put := func(digits, value string) { entries[Entry{Map: RangeMap, Key: id + "/" + digits}] = value }
		if verdict == fails {
			put("", passes+":others")
		}
		for _, p := range r.prefixes {
			for _, digits := range hexPrefixes(p) {
				put(digits, verdict+":"+asWritten(p).String())
			}
		}
		for _, unknown := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
			if verdict == fails || r.Has(unknown) {
				put(Hex(unknown), fails+":unknown")
			}
		}
		return entries
	}}
}

// Hex returns a client's address as the keys of [RangeMap] have it.
func Hex(client netip.Addr) string { return fmt.Sprintf("%X", client.As16()) }

func hexPrefixes(p netip.Prefix) []string {
	const digits = "0123456789ABCDEF"
	address := Hex(p.Addr())
	whole := p.Bits() / 4
	if p.Bits()%4 == 0 {
		return []string{address[:whole]}
	}
	var prefixes []string
	first := strings.IndexByte(digits, address[whole])
	for _, digit := range digits[first : first+16>>(p.Bits()%4)] {
		prefixes = append(prefixes, address[:whole]+string(digit))
	}
	return prefixes
}

// asWritten gives an IPv4 range its usual form, for those who read the map.
func asWritten(p netip.Prefix) netip.Prefix {
	if p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}
