package dns_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	miekg "github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/source/dns"
)

const (
	soa = "test. 60 SOA ns.test. root.test. 1 1 1 1 1"
	ns  = "test. 60 NS ns.test."
)

// A script is a reply that a zone gives in place of its own.
type script struct {
	rcode                    int
	authoritative, recursive bool
	answer, authority, extra []string
}

var servfail = script{rcode: miekg.RcodeServerFailure}

func list(items ...string) []string { return items }

func (s script) reply(request *miekg.Msg) *miekg.Msg {
	reply := new(miekg.Msg).SetRcode(request, s.rcode)
	reply.Authoritative = s.authoritative
	reply.RecursionAvailable = s.recursive
	reply.Answer = parse(s.answer)
	reply.Ns = parse(s.authority)
	reply.Extra = parse(s.extra)
	return reply
}

// A prober looks one record up, and checks the addresses in force and the failure.
type prober func(addresses, failure string)

func probe(t *testing.T, record dns.Record, search string, zones ...*zone) prober {
	file := t.TempDir() + "/resolv.conf"
	text := "search " + search
	for _, z := range zones {
		text += "\nnameserver " + z.address
	}
	testbed.Write(t, file, text)
	return probeBy(t, file, record)
}

func probeBy(t *testing.T, file string, record dns.Record) prober {
	lookUp := dns.NewLookup(file, record)
	return func(addresses, failure string) {
		t.Helper()
		got, err := lookUp(t.Context())
		assert.Equal(t, addresses, strings.Join(got, " "))
		if failure == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, failure)
		}
	}
}

func TestOnlyADenialRemovesEndpoints(t *testing.T) {
	t.Parallel()
	alias := func(to string) []string { return list("x.test. 0 CNAME " + to) }
	cases := map[string]struct {
		script
		failure string // none, if it is a denial
	}{
		"no data, with SOA and NS":   {script{recursive: true, authority: list(soa, ns)}, ""},
		"no data, with SOA":          {script{authoritative: true, authority: list(soa)}, ""},
		"no data, bare":              {script{authoritative: true}, ""},
		"no data, from a cache":      {script{recursive: true}, ""},
		"no data behind an alias":    {script{recursive: true, answer: alias("far.test."), authority: list(soa)}, ""},
		"a referral":                 {script{authority: list(ns)}, "referral"},
		"a referral from a cache":    {script{recursive: true, authority: list(". 60 NS root.test.")}, "referral"},
		"a lame server":              {script{}, "neither authoritative nor recursive"},
		"a lame server's NXDOMAIN":   {script{rcode: miekg.RcodeNameError}, "neither authoritative nor recursive"},
		"records of another name":    {script{answer: list("y.test. 0 A 127.6.6.6")}, "neither authoritative nor recursive"},
		"a refusal":                  {script{rcode: miekg.RcodeRefused}, "REFUSED"},
		"an alias alone":             {script{authoritative: true, answer: alias("far.test.")}, "alias of far.test.: "},
		"an alias and a referral":    {script{authoritative: true, answer: alias("far.test."), authority: list(ns)}, "SERVFAIL"},
		"an alias that leaves a SOA": {script{authoritative: true, answer: alias("far.example."), authority: list(soa)}, "does not exist"},
		"a dangling alias":           {script{rcode: miekg.RcodeNameError, recursive: true, answer: alias("gone.test."), authority: list(soa)}, "does not exist"},
		"a loop in one reply":        {script{recursive: true, answer: alias("x.test.")}, "does not end"},
		"a loop over two":            {script{authoritative: true, answer: alias("back.test.")}, "does not end"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			z := serve(t, "x.test. 0 A 127.0.0.1", "x.test. 0 AAAA ::1", "x.test. 0 SRV 0 0 1 y.test.", "y.test. 0 A 127.0.0.2",
				"s.test. 0 SRV 0 0 1 x.test.", "s.test. 0 SRV 0 0 1 y.test.", "back.test. 0 CNAME x.test.")
			z.script("far.test.", servfail)
			subjects := []struct {
				expect        prober
				before, after string
			}{
				{probe(t, dns.Record{Name: "x.test", Type: dns.A, Port: 1}, ".", z), "127.0.0.1:1", ""},
				{probe(t, dns.Record{Name: "x.test", Type: dns.AAAA, Port: 1}, ".", z), "[::1]:1", ""},
				{probe(t, dns.Record{Name: "x.test", Port: 1}, ".", z), "127.0.0.1:1 [::1]:1", ""},
				{probe(t, dns.Record{Name: "x.test"}, ".", z), "127.0.0.2:1", ""},
				{probe(t, dns.Record{Name: "s.test"}, ".", z), "127.0.0.1:1 127.0.0.2:1", "127.0.0.2:1"},
			}
			for _, s := range subjects {
				s.expect(s.before, "")
			}
			z.script("x.test.", c.script)
			for _, s := range slices.Concat(subjects, subjects) { // what is kept must stay kept
				if c.failure == "" {
					s.expect(s.after, "")
				} else {
					s.expect(s.before, c.failure)
				}
			}
		})
	}
}

func TestAliasesAreFollowedAndBadServersPassedOver(t *testing.T) {
	t.Parallel()
	dead := &zone{address: testbed.Address()}
	lame := serve(t)
	for _, name := range list("a.test.", "b.test.", "c.test.") {
		lame.script(name, script{authority: list(ns)})
	}
	good := serve(t, "a.test. 0 CNAME b.test.", "b.test. 0 CNAME c.test.", "c.test. 0 A 127.0.0.1", "c.test. 0 SRV 0 0 2 a.test.")
	probe(t, dns.Record{Name: "a.test", Port: 1}, ".", dead, lame, good)("127.0.0.1:1", "")
	probe(t, dns.Record{Name: "a.test"}, ".", dead, lame, good)("127.0.0.1:2", "")
	probe(t, dns.Record{Name: "a.test"}, ".", dead)("", "no server replied")
}

func TestEachFamilyIsFollowedWhileTheOtherFails(t *testing.T) {
	t.Parallel()
	z := serve(t, "x.test. 0 A 127.0.0.1", "x.test. 0 AAAA ::1")
	record := dns.Record{Name: "x.test", Port: 1}
	expect := probe(t, record, ".", z)
	expect("127.0.0.1:1 [::1]:1", "")

	z.set("", "x.test. 0 A 127.0.0.2", "x.test. 0 AAAA ::2")
	z.script("x.test. AAAA", servfail)
	expect("127.0.0.2:1 [::1]:1", "its AAAA records")
	probe(t, record, ".", z)("127.0.0.2:1", "its AAAA records")

	z.set("", "x.test. 0 A 127.0.0.3", "x.test. 0 AAAA ::3")
	z.script("x.test. A", servfail)
	expect("127.0.0.2:1 [::3]:1", "its A records")

	for _, sloppy := range []script{{rcode: miekg.RcodeNameError, authoritative: true}, {}} {
		z.set("", "x.test. 0 A 127.0.0.4")
		z.script("x.test. AAAA", sloppy)
		probe(t, record, ".", z)("127.0.0.4:1", "")
	}
}

func TestEachTargetIsFollowedWhileAnotherFails(t *testing.T) {
	t.Parallel()
	srv := list("s.test. 0 SRV 0 0 1 a.test.", "s.test. 0 SRV 0 0 1 b.test.")
	z := serve(t, "a.test. 0 A 127.0.0.1", "a.test. 0 AAAA ::1", "b.test. 0 AAAA ::2")
	z.script("s.test.", script{authoritative: true, answer: srv, extra: list("a.test. 0 AAAA ::1")})
	z.script("a.test. AAAA", servfail)
	expect := probe(t, dns.Record{Name: "s.test"}, ".", z)
	expect("127.0.0.1:1 [::2]:1", "")

	z.set("", append(srv, "a.test. 0 AAAA ::1", "b.test. 0 A 127.0.0.2")...)
	z.script("a.test. A", servfail)
	expect("127.0.0.1:1 127.0.0.2:1", "its target a.test")
	z.set("", append(srv, "b.test. 0 A 127.0.0.2")...)
	expect("127.0.0.2:1", "")
	z.set("", srv...)
	expect("127.0.0.2:1", "none of its targets has an address")
	z.set("", "s.test. 0 SRV 0 0 0 .")
	expect("", "")
}

func TestAnAnswerThatMayBeCutIsNotBelieved(t *testing.T) {
	t.Parallel()
	hosts := func(n int) (lines []string) {
		for i := range n {
			lines = append(lines, fmt.Sprintf("x.test. 0 A 127.9.%d.%d", i/250, 1+i%250))
		}
		return lines
	}
	for network, tooMany := range map[string]int{"udp": 100, "tcp": 5000} {
		z := serveOn(t, list(network), hosts(2)...)
		expect := probe(t, dns.Record{Name: "x.test", Port: 1}, ".", z)
		expect("127.9.0.1:1 127.9.0.2:1", "")
		z.set("", hosts(tooMany)...)
		expect("127.9.0.1:1 127.9.0.2:1", "may have been cut")
	}
}

func TestManyTargetsOutlastAConnection(t *testing.T) {
	t.Parallel()
	var lines, want []string
	for i := 100; i < 250; i++ { // the server closes a connection after 128 questions
		lines = append(lines, fmt.Sprintf("s.test. 0 SRV 0 0 1 h%d.test.", i), fmt.Sprintf("h%d.test. 0 A 127.9.9.%[1]d", i))
		want = append(want, fmt.Sprintf("127.9.9.%d:1", i))
	}
	probe(t, dns.Record{Name: "s.test"}, ".", serveOn(t, list("tcp"), lines...))(strings.Join(want, " "), "")
}

func TestTheSearchStopsAtTheFirstNameWithRecords(t *testing.T) {
	t.Parallel()
	const wildcard, namesake = `x.a. 0 TXT "no address"`, "x.d. 0 AAAA ::4"
	z := serve(t)
	z.set("x.b.", wildcard, "x.c. 0 A 127.0.0.3", namesake)
	record := dns.Record{Name: "x", Port: 1}
	expect := probe(t, record, "none a b c d", z)
	expect("127.0.0.3:1", "")

	z.set("x.c.", wildcard, namesake)
	expect("127.0.0.3:1", "SERVFAIL") // and not the namesake
	z.set("", wildcard)
	expect("127.0.0.3:1", "no such name") // and not the wildcard's empty answer
	z.set("x.b.", wildcard, `x.c. 0 TXT "no address"`)
	expect("", "")
	probe(t, record, "a b", z)("", "SERVFAIL")
}

func TestResolvConfIsReadAgain(t *testing.T) {
	t.Parallel()
	file := t.TempDir() + "/resolv.conf"
	expect := probeBy(t, file, dns.Record{Name: "x.test.", Port: 1})
	for _, ip := range list("127.0.0.1", "127.0.0.2") {
		testbed.Write(t, file, "nameserver "+serve(t, "x.test. 0 A "+ip).address)
		expect(ip+":1", "")
	}
}

func TestTrafficFollowsWhatCanBeBelievedAndTheRestIsShown(t *testing.T) {
	t.Parallel()
	ipA, port := split(testbed.StartApp(t, "a"))
	ipB := testbed.IP()
	testbed.StartAppAt(t, "b", fmt.Sprint(ipB, ":", port))
	others := list("s.test. 0 SRV 0 0 1 x.test.", "s.test. 0 SRV 0 0 1 gone.test.", "x.test. 0 A 127.9.9.9")
	z := serve(t, append(others, "shop.test. 0 A "+ipA)...)
	z.script("shop.test. AAAA", servfail)
	b := follow(t, lb.Config{}, z, dns.Record{Service: "shop", Name: "shop.test", Port: port}, dns.Record{Service: "other", Name: "s.test"})
	b.AwaitAnswering("a")
	assert.Contains(t, b.AwaitProblem(lb.ProblemSourceFailing).Message, "SERVFAIL")
	b.Await(lb.Serving, "other/127.9.9.9:1")
	found, err := b.Explain(t.Context(), "gone.test")
	require.NoError(t, err)
	assert.Equal(t, "names has seen it, but: it is a target of s.test, and has no address", found[0].Steps[0].Detail)

	z.script("shop.test. A", script{authoritative: true, answer: list("shop.test. 0 A " + ipB)})
	b.AwaitAnswering("b")
	z.script("shop.test. A", script{authority: list(ns)})
	testbed.Eventually(t, "the referral is shown", func() bool { return strings.Contains(b.Status().Sources[0].Error, "referral") })
	assert.Equal(t, []string{"b"}, b.Answering())
}
