package render

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/rules"
)

// Rules say what to do to a backend's requests.
type Rules struct {
	// Tag confines the rules to the routes whose [rules.Target] has it. Empty means every request.
	Tag           string
	Allow         []netip.Prefix
	RedirectHTTPS bool
	// StripPrefix is taken off the path.
	StripPrefix string
	// The headers are set or, if their value is empty, deleted.
	RequestHeaders, ResponseHeaders map[string]string
	ErrorPages                      map[int]string
}

// A service's headers and its route's must fit together in the room that our buffers
// keep free, and, as one entry of a map, in a buffer of HAProxy's own size, 16 KiB.
const (
	maxHeaderBytes = 4000
	maxHeaderEntry = 7000
)

// Validate reports why the rules cannot be rendered in a backend of the given mode.
func (r Rules) Validate(mode Mode) error {
	errs := []error{
		checkPrefixes(r.Allow),
		checkPages(r.ErrorPages),
		checkHeaders(r.RequestHeaders),
		checkHeaders(r.ResponseHeaders),
	}
	if r.Tag != "" {
		errs = append(errs, checkWord("tag", r.Tag, "_"))
	}
	if r.StripPrefix != "" {
		errs = append(errs, checkPath("prefix", r.StripPrefix))
	}
	if mode == TCP && r.needHTTP() {
		errs = append(errs, errors.New("redirects, prefixes, headers and error pages need HTTP"))
	}
	return errors.Join(errs...)
}

func (r Rules) needHTTP() bool {
	return r.RedirectHTTPS || r.StripPrefix != "" || len(r.RequestHeaders)+len(r.ResponseHeaders)+len(r.ErrorPages) > 0
}

// hasOnlyPages reports whether the rules do nothing to a request: they only have pages, for every route.
func (r Rules) hasOnlyPages() bool {
	r.ErrorPages = nil
	return r.Tag == "" && len(r.Allow) == 0 && !r.needHTTP()
}

func checkPrefixes(prefixes []netip.Prefix) error {
	if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !p.IsValid() }) {
		return errors.New("an address range is not valid")
	}
	return nil
}

func checkHeaders(headers map[string]string) error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := checkWord("header name", name, "-_."); err != nil {
			return err
		}
		if err := checkText(fmt.Sprintf("the value of header %.60s", name), headers[name]); err != nil {
			return err
		}
		size += len(name) + len(headers[name])
		if size > maxHeaderBytes {
			return fmt.Errorf("the headers to set are longer than the limit of %d bytes", maxHeaderBytes)
		}
	}
	if len(rules.Headers(headers).String()) > maxHeaderEntry {
		return fmt.Errorf("the headers to set are longer than the limit of %d bytes when URL-encoded", maxHeaderEntry)
	}
	return nil
}

// when returns the keyword and test of a condition: the rules' route, and the given terms.
func (r Rules) when(terms ...string) (cond, test string) {
	if r.Tag != "" {
		terms = slices.Insert(terms, 0, "{ var(txn.lbctl_route),field(2,/),field(1,.) -m str "+r.Tag+" }")
	}
	if len(terms) == 0 {
		return "", ""
	}
	return "if", strings.Join(terms, " ")
}

// rules writes the rules by kind, so that a request is refused before anything else is done to it.
func (s *section) rules(g Global, mode Mode, all []Rules) {
	s.errorPages(all)
	for i, r := range all {
		s.allowList(mode, r, fmt.Sprint("lbctl_allow_", i))
	}
	for _, r := range all {
		if r.RedirectHTTPS {
			s.redirectHTTPS(g, r)
		}
	}
	for _, r := range all {
		s.stripPrefix(r)
		s.headers(r)
	}
}

// allowList refuses the clients that the rules do not list, through an ACL of the given name.
func (s *section) allowList(mode Mode, r Rules, acl string) {
	if len(r.Allow) == 0 {
		return
	}
	s.sources(acl, r.Allow)
	cond, test := r.when("!" + acl)
	if mode == TCP {
		s.act(TCP, &actions.Reject{Cond: cond, CondTest: test})
		return
	}
	s.request(&httpactions.Deny{Cond: cond, CondTest: test})
	if r.Tag != "" { // or /public/../admin would reach /admin by the route for /public
		s.request(&httpactions.Deny{Cond: "if", CondTest: "!" + acl + " { path -i -m reg " + quote(rules.Disguised) + " }"})
	}
}

func (s *section) stripPrefix(r Rules) {
	prefix := strings.TrimRight(r.StripPrefix, "/")
	if prefix == "" {
		return
	}
	cond, test := r.when()
	pattern := quote("^" + regexp.QuoteMeta(prefix) + "/?(.*)")
	s.request(&httpactions.ReplacePath{MatchRegex: pattern, ReplaceFmt: `'/\1'`, Cond: cond, CondTest: test})
}

func (s *section) headers(r Rules) {
	cond, test := r.when()
	for _, name := range slices.Sorted(maps.Keys(r.RequestHeaders)) {
		s.request(headerAction(name, r.RequestHeaders[name], cond, test))
	}
	for _, name := range slices.Sorted(maps.Keys(r.ResponseHeaders)) { // also on HAProxy's own answers
		s.add(&http.AfterResponses{}, headerAction(name, r.ResponseHeaders[name], cond, test))
	}
}

func headerAction(name, value, cond, test string) types.Action {
	if value == "" {
		return &httpactions.DelHeader{Name: name, Cond: cond, CondTest: test}
	}
	return &httpactions.SetHeader{Name: name, Fmt: literal(value), Cond: cond, CondTest: test}
}

func (s *section) redirectHTTPS(g Global, r Rules, terms ...string) {
	cond, test := r.when(append([]string{"!{ ssl_fc }", "!{ req.hdr(x-forwarded-proto) -i https }"}, terms...)...)
	for _, step := range rules.HostSteps(g.httpsPort()) {
		s.setVar(HTTP, "lbctl_https", step.Expression, strings.TrimSpace(cond+" "+test+" "+step.Test))
	}
	s.request(&httpactions.Redirect{
		Type:     "location",
		Value:    rules.Location,
		Code:     "308",
		Cond:     cond,
		CondTest: test,
	})
}
