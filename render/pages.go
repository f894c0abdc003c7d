package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/common"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/rules"
)

// maxPage keeps a page within one of HAProxy's buffers.
const maxPage = 12000

// Pages are the error pages of a backend, or of some of its routes.
type Pages struct {
	// Tag confines them to the routes whose values have it. Empty means every request. It is for lbctl's own loop.
	Tag string
	// ByStatus has the HTML for the statuses that HAProxy itself answers with.
	ByStatus map[int]string
}

// Validate reports why the pages cannot be rendered.
func (p Pages) Validate() error {
	if p.Tag != "" {
		if err := checkWord("tag", p.Tag, "_"); err != nil {
			return err
		}
	}
	pages := p.ByStatus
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

// errorPages writes one http-error line for each status that any of them has a page for.
func (s *section) errorPages(all []Pages) {
	byStatus := map[int][]Pages{}
	for _, r := range all {
		for status := range r.ByStatus {
			byStatus[status] = append(byStatus[status], r)
		}
	}
	for _, status := range slices.Sorted(maps.Keys(byStatus)) {
		page := &httpactions.Status{Status: new(int64(status)), ContentType: "'text/html; charset=utf-8'"}
		if owners := byStatus[status]; len(owners) == 1 && owners[0].Tag == "" {
			page.ContentFormat = "string"
			page.Content = multiline(owners[0].ByStatus[status])
		} else {
			page.ContentFormat = "lf-string"
			page.Content = s.pageVariable(status, owners)
		}
		s.add(&http.HTTPErrors{}, types.Action(page))
	}
}

// HAProxy would percent-encode a variable's line breaks, so they travel as a separator, and the format puts them back.
var pageEscaper = strings.NewReplacer("\\r", "", "\\n", `\x1f`, `\\`, `\\`, "%", "%%")

// pageVariable puts each route's page into a variable, since http-error takes no condition. It returns the format that shows it.
func (s *section) pageVariable(status int, owners []Pages) string {
	if owners[0].Tag != "" { // then the other routes need a page too
		plain := Pages{ByStatus: map[int]string{status: fmt.Sprintf("<h1>Error %d</h1>\n", status)}}
		owners = slices.Insert(owners, 0, plain)
	}
	name := fmt.Sprint("lbctl_page_", status)
	lines := 0
	for _, r := range owners {
		page := r.ByStatus[status]
		lines = max(lines, 1+strings.Count(page, "\n"))
		text := common.Expression{Expr: []string{pageEscaper.Replace(multiline(page))}}
		set := &actions.SetVarFmt{VarScope: "txn", VarName: name, Fmt: text}
		if r.Tag != "" {
			set.Cond, set.CondTest = "if", rules.HasPages(r.Tag)
		}
		s.request(set)
	}

	fields := make([]string, lines)
	for i := range fields {
		fields[i] = fmt.Sprintf(`%%[var(txn.%s),field(%d,\x1f)]`, name, i+1)
	}
	return `"` + strings.Join(fields, `\n`) + `"`
}
