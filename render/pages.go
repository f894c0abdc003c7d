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
)

// maxPage keeps a page within one of HAProxy's buffers.
const maxPage = 12000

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

// errorPages writes one http-error line for each status that any of the rules has a page for.
func (s *section) errorPages(all []Rules) {
	byStatus := map[int][]Rules{}
	for _, r := range all {
		for status := range r.ErrorPages {
			byStatus[status] = append(byStatus[status], r)
		}
	}
	for _, status := range slices.Sorted(maps.Keys(byStatus)) {
		page := &httpactions.Status{Status: new(int64(status)), ContentType: "'text/html; charset=utf-8'"}
		if owners := byStatus[status]; len(owners) == 1 && owners[0].Tag == "" {
			page.ContentFormat = "string"
			page.Content = multiline(owners[0].ErrorPages[status])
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
func (s *section) pageVariable(status int, owners []Rules) string {
	if owners[0].Tag != "" { // then the other routes need a page too
		plain := Rules{ErrorPages: map[int]string{status: fmt.Sprintf("<h1>Error %d</h1>\n", status)}}
		owners = slices.Insert(owners, 0, plain)
	}
	name := fmt.Sprint("lbctl_page_", status)
	lines := 0
	for _, r := range owners {
		page := r.ErrorPages[status]
		lines = max(lines, 1+strings.Count(page, "\n"))
		text := common.Expression{Expr: []string{pageEscaper.Replace(multiline(page))}}
		cond, test := r.when()
		s.request(&actions.SetVarFmt{VarScope: "txn", VarName: name, Fmt: text, Cond: cond, CondTest: test})
	}

	fields := make([]string, lines)
	for i := range fields {
		fields[i] = fmt.Sprintf(`%%[var(txn.%s),field(%d,\x1f)]`, name, i+1)
	}
	return `"` + strings.Join(fields, `\n`) + `"`
}
