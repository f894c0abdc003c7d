package dns

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// maxAliases bounds a chain of CNAMEs, and so ends a loop.
const maxAliases = 16

var (
	errLame      = errors.New("gave an empty reply, and is neither authoritative nor recursive")
	errLongChain = errors.New("gave a chain of aliases that does not end")
)

// A reply is what a server's message says of a question.
type reply struct {
	// name is where the aliases end, or else the name that was asked for.
	name string
	// records are that name's, of the type that was asked for. If there are none, and neither flag is set, it has none.
	records []dns.RR
	// noSuchName is whether that name does not exist, and unfinished whether the message says nothing of it.
	noSuchName, unfinished bool
	extra                  []dns.RR
	// ttl is the least of the aliases' and the records'.
	ttl uint32
}

// readReply sorts a message as RFC 2308, section 2, does. It fails on one that is no answer, so that another server is asked.
func readReply(m *dns.Msg, q question, limit int) (reply, error) {
	switch {
	case m.Rcode != dns.RcodeSuccess && m.Rcode != dns.RcodeNameError:
		return reply{}, fmt.Errorf("answered %s", dns.RcodeToString[m.Rcode])
	case !m.Response || len(m.Question) > 0 && !asks(m.Question[0], q):
		return reply{}, errors.New("answered another question")
	case mayBeCut(m, limit) && limit < dns.MaxMsgSize:
		return reply{}, errors.New("gave an answer that may have been cut to fit UDP, and none over TCP")
	case mayBeCut(m, limit):
		return reply{}, errors.New("gave an answer that may have been cut to fit the 64 KB of a DNS message")
	}
	r, err := followAliases(m.Answer, q)
	if err != nil {
		return reply{}, err
	}
	r.extra = m.Extra

	// An SOA of some other zone says nothing of where the aliases lead.
	denied := slices.ContainsFunc(m.Ns, func(rr dns.RR) bool {
		return rr.Header().Rrtype == dns.TypeSOA && dns.IsSubDomain(rr.Header().Name, r.name)
	})
	referred := slices.ContainsFunc(m.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeNS })
	switch {
	case len(r.records) > 0:
	case denied:
		r.noSuchName = m.Rcode == dns.RcodeNameError
	case !strings.EqualFold(r.name, q.name):
		r.unfinished = true
	case referred && m.Rcode == dns.RcodeSuccess:
		return reply{}, errors.New("gave a referral to other servers, and no answer")
	case !m.Authoritative && !m.RecursionAvailable:
		return reply{}, errLame
	default:
		r.noSuchName = m.Rcode == dns.RcodeNameError
	}
	return r, nil
}

func asks(given dns.Question, q question) bool {
	return given.Qtype == q.kind && strings.EqualFold(given.Name, q.name)
}

// mayBeCut reports whether a message is marked as cut, or had no room for two more records of its usual size.
// Some servers measure a message before they compress it, so that size counts unless it is past the limit.
func mayBeCut(m *dns.Msg, limit int) bool {
	if m.Truncated {
		return true
	}
	if len(m.Answer) < 2 {
		return false
	}
	m.Compress = false
	size := m.Len()
	if size > limit {
		m.Compress = true
		size = m.Len()
	}
	return size+2*size/len(m.Answer) > limit
}

// followAliases returns the records at the end of the CNAMEs in an answer. Those of any other name are ignored.
func followAliases(answer []dns.RR, q question) (reply, error) {
	r := reply{name: q.name, ttl: math.MaxUint32}
	for range maxAliases {
		r.records = recordsOf(answer, question{r.name, q.kind})
		aliases := recordsOf(answer, question{r.name, dns.TypeCNAME})
		r.ttl = min(r.ttl, leastTTL(r.records), leastTTL(aliases))
		if len(r.records) > 0 || len(aliases) == 0 {
			return r, nil
		}
		if alias, ok := aliases[0].(*dns.CNAME); ok {
			r.name = alias.Target
		}
	}
	return reply{}, errLongChain
}

func recordsOf(section []dns.RR, q question) (records []dns.RR) {
	for _, record := range section {
		if h := record.Header(); h.Rrtype == q.kind && strings.EqualFold(h.Name, q.name) {
			records = append(records, record)
		}
	}
	return records
}

func leastTTL(records []dns.RR) uint32 {
	ttl := uint32(math.MaxUint32)
	for _, record := range records {
		ttl = min(ttl, record.Header().Ttl)
	}
	return ttl
}
