package dashboard_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/e2e"
	"github.com/lbctl/lbctl/internal/test/testbed"
)

// A page is a site's dashboard, in a browser.
type page struct {
	*testbed.Browser
	site *e2e.Site
	port string
}

// newPage starts a site that has an admin port, with any more keys for it, besides the given config.
func newPage(t *testing.T, admin, config string) page {
	t.Parallel()
	return newLonePage(t, admin, config)
}

// newLonePage is for a test that adds network interfaces, at which every Chromium breaks off what it is loading.
func newLonePage(t *testing.T, admin, config string) page {
	_, port, _ := net.SplitHostPort(testbed.Address())
	s := &e2e.Site{Front: testbed.Front{T: t, Address: testbed.Address()}, Dir: testbed.Dir(t)}
	s.Configure(fmt.Sprintf("admin: {listen: %s, token_file: admin.token, %s}\n%s", port, admin, config))
	return page{Browser: testbed.StartBrowser(t), site: s, port: port}
}

func (p page) token() string {
	return strings.TrimSpace(testbed.Read(p.site.T, p.site.Path("admin.token")))
}

// visit goes to a place, with the token.
func (p page) visit(place string) {
	p.Open("http://127.0.0.1:" + p.port + "/#token=" + p.token() + "&" + place)
	p.shows("#summary", "HAProxy")
}

// shoot writes a screenshot into the folder $LBCTL_SCREENSHOTS, if that is set.
func (p page) shoot(name string) {
	if dir := os.Getenv("LBCTL_SCREENSHOTS"); dir != "" {
		p.Screenshot(dir + "/" + name + ".png")
	}
}

func (p page) typeIn(selector, text, event string) {
	p.Eval(fmt.Sprintf("($(%q).value = %q, $(%[1]q).dispatchEvent(new Event(%[3]q)))", selector, text, event))
}

func (p page) ask(subject string) {
	p.Eval(fmt.Sprintf(`($("#subject").value = %q, $("#ask").requestSubmit())`, subject))
}

func (p page) click(selector string) {
	p.site.T.Helper()
	p.Await(fmt.Sprintf("$(%q) && ($(%[1]q).click(), true)", selector))
}

// button returns a selector for that of an action, whose target has some name.
func button(kind, name string) string {
	return fmt.Sprintf(`body:not(.busy) [data-action=%q][data-target*='"%s"']`, kind, name)
}

// answer waits for a question, and clicks "proceed" or "cancel".
func (p page) answer(question, choice string) {
	p.site.T.Helper()
	p.shows("#confirm[open]", question)
	p.click("#" + choice)
}

func (p page) shows(selector string, texts ...string) {
	p.site.T.Helper()
	for _, text := range texts {
		p.Await(fmt.Sprintf("$(%q)?.textContent.includes(%q)", selector, text))
	}
}

func (p page) text(selector string) string { return p.Eval(fmt.Sprintf("$(%q).textContent", selector)) }

// sees waits until an element is within the window, and nothing covers it.
func (p page) sees(selector string) {
	p.site.T.Helper()
	p.Await(fmt.Sprintf(`((e) => {
		const box = e.getBoundingClientRect();
		return box.right <= innerWidth && e.contains(document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height / 2, 10)));
	})($(%q))`, selector))
}

func (p page) holds(script, why string) {
	p.site.T.Helper()
	assert.Equal(p.site.T, "true", p.Eval(script), why)
}
