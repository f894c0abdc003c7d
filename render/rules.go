package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/common"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"
)

// Limits that keep a page, or a message with our headers, within one of HAProxy's buffers.
const (
	maxPage    = 12000
	maxHeaders = 1000
)

// Validate reports why the rules cannot be rendered in a backend of the given mode.
func (r Rules) Validate(mode Mode) error {
	errs := []error{checkPrefixes(r.Allow), checkPages(r.ErrorPages), checkHeaders(r.RequestHeaders), checkHeaders(r.ResponseHeaders)}
	if r.Tag != "" {
		errs = append(errs, checkWord("tag", r.Tag, "_"))
	}
	if r.StripPrefix != "" {
		errs = append(errs, checkPath("prefix", r.StripPrefix))
	}
	if mode == TCP && (r.RedirectHTTPS || r.StripPrefix != "" || len(r.RequestHeaders)+len(r.ResponseHeaders)+len(r.ErrorPages) > 0) {
		errs = append(errs, errors.New("redirects, prefixes, headers and error pages need HTTP"))
	}
	return errors.Join(errs...)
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
		if err := cmp.Or(checkWord("header name", name, "-_."), checkText("the value of header "+name, headers[name])); err != nil {
			return err
		}
		size += len(name) + len(headers[name])
		if size > maxHeaders {
			return fmt.Errorf("the headers to set are longer than the limit of %d bytes", maxHeaders)
		}
	}
	return nil
}

func checkPages(pages map[int]string) error {
	statuses := []int{400, 403, 404, 408, 429, 500, 502, 503, 504}
	for _, status := range slices.Sorted(maps.Keys(pages)) {
		switch page := pages[status]; {
		case !slices.Contains(statuses, status):
			return fmt.Errorf("there can be no error page for %d, only for %v", status, statuses)
		case page == "" || len(page) > maxPage:
			return fmt.Errorf("the error page for %d must have from 1 to %d bytes", status, maxPage)
		case checkText("", strings.NewReplacer("\n", "", "\r", "", "\t", "").Replace(page)) != nil:
			return fmt.Errorf("the error page for %d contains a control character", status)
		}
	}
	return nil
}

// when returns the keyword and test of a condition: the rules' route, and the given terms.
func (r Rules) when(terms ...string) (cond, test string) {
	if r.Tag != "" {
		terms = slices.Insert(terms, 0, "{ var(txn.lbctl_route),field(2,/) -m str "+r.Tag+" }")
	}
	if len(terms) == 0 {
		return "", ""
	}
	return "if", strings.Join(terms, " ")
}

// disguised matches a path that a server may read as another: one with a dot
// segment, an empty one, a parameter, a backslash, or an escape that is not needed.
const disguised = `/\.\.?(/|$)|//|[;\\]|%(2[d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5[cf]|7e)`

// rules writes them by kind, so that a request is refused before anything else is done to it.
func (s *section) rules(g Global, mode Mode, all []Rules) {
	s.errorPages(all)
	for i, r := range all {
		if len(r.Allow) == 0 {
			continue
		}
		allowed := fmt.Sprint("lbctl_allow_", i)
		s.sources(allowed, r.Allow)
		cond, test := r.when("!" + allowed)
		if mode == TCP {
			s.act(TCP, &actions.Reject{Cond: cond, CondTest: test})
			continue
		}
		s.request(&httpactions.Deny{Cond: cond, CondTest: test})
		if r.Tag != "" { // or /public/../admin would reach /admin by the route for /public
			s.request(&httpactions.Deny{Cond: "if", CondTest: "!" + allowed + " { path -i -m reg " + quote(disguised) + " }"})
		}
	}
	for _, r := range all {
		if r.RedirectHTTPS {
			s.redirectHTTPS(g, r)
		}
	}
	for _, r := range all {
		cond, test := r.when()
		if prefix := strings.TrimRight(r.StripPrefix, "/"); prefix != "" {
			s.request(&httpactions.ReplacePath{
				MatchRegex: quote("^" + regexp.QuoteMeta(prefix) + "/?(.*)"),
				ReplaceFmt: `'/\1'`,
				Cond:       cond,
				CondTest:   test,
			})
		}
		for _, name := range slices.Sorted(maps.Keys(r.RequestHeaders)) {
			s.request(headerAction(name, r.RequestHeaders[name], cond, test))
		}
		for _, name := range slices.Sorted(maps.Keys(r.ResponseHeaders)) { // also on HAProxy's own answers
			s.add(&http.AfterResponses{}, headerAction(name, r.ResponseHeaders[name], cond, test))
		}
	}
}

func headerAction(name, value, cond, test string) types.Action {
	if value == "" {
		return &httpactions.DelHeader{Name: name, Cond: cond, CondTest: test}
	}
	return &httpactions.SetHeader{Name: name, Fmt: literal(value), Cond: cond, CondTest: test}
}

// redirectHTTPS keeps a host that has no port without one: the client may have come through NAT.
func (s *section) redirectHTTPS(g Global, r Rules) {
	port := ""
	if g.HTTPSPort != 0 && g.HTTPSPort != 443 {
		port = fmt.Sprint(":", g.HTTPSPort)
	}
	cond, test := r.when("!{ ssl_fc }", "!{ req.hdr(x-forwarded-proto) -i https }")
	s.setVar(HTTP, "lbctl_https", `req.fhdr(host),regsub(":[0-9]+$","`+port+`")`, cond+" "+test)
	s.request(&httpactions.Redirect{
		Type:     "location",
		Value:    "https://%[var(txn.lbctl_https)]%[pathq]",
		Code:     "308",
		Cond:     cond,
		CondTest: test,
	})
}

// errorPages goes through a variable where a route has a page, since http-error takes no condition.
func (s *section) errorPages(all []Rules) {
	byStatus := map[int][]Rules{}
	for _, r := range all {
		for status := range r.ErrorPages {
			byStatus[status] = append(byStatus[status], r)
		}
	}
	for _, status := range slices.Sorted(maps.Keys(byStatus)) {
		page := &httpactions.Status{
			Status:        new(int64(status)),
			ContentType:   "'text/html; charset=utf-8'",
			ContentFormat: "string",
		}
		owners := byStatus[status]
		page.Content = multiline(owners[0].ErrorPages[status])
		if len(owners) > 1 || owners[0].Tag != "" {
			name := fmt.Sprint("lbctl_page_", status)
			if owners[0].Tag != "" {
				owners = slices.Insert(owners, 0, Rules{ErrorPages: map[int]string{status: fmt.Sprintf("<h1>Error %d</h1>\n", status)}})
			}
			// HAProxy would percent-encode the variable's line breaks, so they
			// travel as a separator, and the format puts them back.
			lines := 0
			for _, r := range owners {
				lines = max(lines, 1+strings.Count(r.ErrorPages[status], "\n"))
				text := strings.NewReplacer("\\r", "", "\\n", `\x1f`, `\\`, `\\`, "%", "%%").Replace(multiline(r.ErrorPages[status]))
				cond, test := r.when()
				s.request(&actions.SetVarFmt{
					VarScope: "txn",
					VarName:  name,
					Fmt:      common.Expression{Expr: []string{text}},
					Cond:     cond,
					CondTest: test,
				})
			}
			fields := make([]string, lines)
			for i := range fields {
				fields[i] = fmt.Sprintf(`%%[var(txn.%s),field(%d,\x1f)]`, name, i+1)
			}
			page.ContentFormat = "lf-string"
			page.Content = `"` + strings.Join(fields, `\n`) + `"`
		}
		s.add(&http.HTTPErrors{}, types.Action(page))
	}
}
