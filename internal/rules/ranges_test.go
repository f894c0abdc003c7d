package rules

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lists reports whether HAProxy's look-up would find a client in the entries of some ranges.
func lists(r *Ranges, client netip.Addr) bool {
	part := r.part(passes)
	for e := range part.Entries() {
		if strings.HasPrefix(part.ID+"/"+Hex(client), e.Key) {
			return true
		}
	}
	return false
}

func TestTheEntriesOfRangesHaveJustTheirAddresses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr { // from two small spaces, so that ranges overlap
		low := byte(random.Uint32() & 0xff)
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte{10, 0, 0, low})
		}
		return netip.AddrFrom16([16]byte{0: 0xfd, 15: low})
	}
	list := func() (prefixes []netip.Prefix) {
		for range 1 + random.IntN(6) {
			a := address()
			prefixes = append(prefixes, netip.PrefixFrom(a, a.BitLen()-random.IntN(10)))
		}
		return prefixes
	}
	found := 0
	for range 300 {
		a, b := list(), list()
		first := NewRanges(a)
		both := first.Intersect(NewRanges(b))
		for range 30 {
			client := address()
			has := func(p netip.Prefix) bool { return p.Contains(client) }
			inFirst := slices.ContainsFunc(a, has)
			require.Equal(t, inFirst, lists(first, client), "%s in %s", client, a)
			require.Equal(t, inFirst && slices.ContainsFunc(b, has), lists(both, client), "%s in %s and %s", client, a, b)
			if lists(both, client) {
				found++
			}
		}
	}
	assert.InDelta(t, 2000, found, 1500, "both outcomes are common")
}

func TestAllOfOneFamilyIsNoneOfTheOther(t *testing.T) {
	v4, v6 := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")
	for text, want := range map[string][2]bool{"0.0.0.0/0": {true, false}, "fc00::/7": {false, true}} {
		r := NewRanges([]netip.Prefix{netip.MustParsePrefix(text)})
		assert.Equal(t, want, [2]bool{lists(r, v4), lists(r, v6)}, text)
	}
}
