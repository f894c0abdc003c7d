package render

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	parser "github.com/haproxytech/client-native/v5/config-parser"
	"github.com/haproxytech/client-native/v5/config-parser/common"
	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/http"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/simple"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/tcp"
	tcptypes "github.com/haproxytech/client-native/v5/config-parser/parsers/tcp/types"
	"github.com/haproxytech/client-native/v5/config-parser/types"
)

// A section collects config lines, each written by client-native's parser for
// that directive. Its whole-file parser is not used: that one picks its own
// order, costs 0.2 ms a backend, and writes to a package variable.
//
// client-native quotes nothing, so values must pass through quote first.
type section struct {
	text bytes.Buffer
	err  error
}

// open starts a section. Proxies name their defaults, so that none of the user's apply to them.
func (s *section) open(kind, name string) {
	if kind == "frontend" || kind == "backend" {
		name += " from " + defaultsName
	}
	s.header(kind + " " + name)
}

func (s *section) header(text string) { s.text.WriteString("\n" + strings.TrimSpace(text) + "\n") }

func (s *section) add(directive parser.ParserInterface, data common.ParserData) {
	directive.Init()
	err := directive.Set(data, -1)
	lines, _, resultErr := directive.ResultAll()
	if err = errors.Join(err, resultErr); err != nil {
		s.err = errors.Join(s.err, fmt.Errorf("write %s: %w", directive.GetParserName(), err))
	}
	for _, line := range lines {
		s.line(line.Data)
	}
}

func (s *section) line(text string) {
	s.text.WriteString("  ")
	s.text.WriteString(text)
	s.text.WriteByte('\n')
}

func (s *section) comment(text string) { s.line("# " + text) }

func (s *section) lines(lines ...string) {
	for _, text := range lines {
		s.line(text)
	}
}

func (s *section) set(name, value string) {
	s.add(&simple.String{Name: name}, types.StringC{Value: value})
}

func (s *section) option(name string) {
	s.add(&simple.Option{Name: name}, types.SimpleOption{})
}

func (s *section) timeout(name, value string) {
	s.add(&simple.Timeout{Name: name}, types.SimpleTimeout{Value: value})
}

func (s *section) mode(m Mode) {
	s.add(&parsers.Mode{}, types.StringC{Value: string(m)})
}

func (s *section) request(action types.Action) {
	s.add(&http.Requests{}, action)
}

// setVar sets a variable of the transaction. A condition starts with "if" or "unless".
func (s *section) setVar(name, expression, condition string) {
	cond, test, _ := strings.Cut(condition, " ")
	s.act(HTTP, &actions.SetVar{
		VarScope: "txn",
		VarName:  name,
		Expr:     common.Expression{Expr: []string{quote(expression)}},
		Cond:     cond,
		CondTest: test,
	})
}

// act adds a rule for each request or, in TCP mode, each connection.
func (s *section) act(mode Mode, action types.Action) {
	if mode == HTTP {
		s.request(action)
	} else {
		s.add(&tcp.Requests{}, types.TCPType(&tcptypes.Content{Action: action}))
	}
}

// sources defines an ACL of client addresses, on as many lines as HAProxy's 64 words a line require.
func (s *section) sources(name string, prefixes []netip.Prefix) { s.addresses(name, "src", prefixes) }

// addresses names the condition that a fetch gives an address in some ranges.
func (s *section) addresses(name, fetch string, prefixes []netip.Prefix) {
	for some := range slices.Chunk(prefixes, 50) {
		var words []string
		for _, p := range some {
			words = append(words, p.Masked().String())
		}
		s.add(&parsers.ACL{}, types.ACL{Name: name, Criterion: fetch, Value: strings.Join(words, " ")})
	}
}

func (s *section) timeoutIfSet(name string, d time.Duration) {
	if d > 0 {
		s.timeout(name, duration(d))
	}
}

func (s *section) useBackend(name, condition string) {
	cond, test, _ := strings.Cut(condition, " ")
	s.add(&parsers.UseBackend{}, types.UseBackend{Name: quote(name), Cond: cond, CondTest: test})
}

// snippet writes the user's own lines.
func (s *section) snippet(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if strings.TrimSpace(line) != "" {
			s.line(line)
		}
	}
}
