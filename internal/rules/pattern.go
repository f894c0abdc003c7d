package rules

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// Pattern is a user's regular expression for a path, in a form that means the same to Go and to HAProxy.
type Pattern struct {
	// Text is one word, and matches within one line.
	Text string
	// Groups counts the groups that capture.
	Groups int
	// Prefix begins every path that it matches.
	Prefix string
	// Fragile is whether HAProxy may give up on a long path, and take that for no match.
	Fragile bool
	// Capitals is whether it asks for a capital letter, and so would miss a path's reading.
	Capitals bool
}

// HAProxy refuses a pattern that takes over 64 KB when it is compiled, and one of its patterns may have several of ours.
const (
	maxPattern  = 4000
	maxCompiled = 8000
)

var errTooLarge = errors.New("the pattern is too large")

// ParsePattern takes RE2's syntax, which has nothing that could look at more than the path.
func ParsePattern(text string) (Pattern, error) {
	if len(text) > maxPattern {
		return Pattern{}, errTooLarge
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return Pattern{}, err
	}
	p := Pattern{Groups: tree.MaxCap()}
	repeats := 0
	if err := p.confine(tree, &repeats); err != nil {
		return Pattern{}, err
	}
	p.Fragile = p.Fragile || repeats > 1
	p.Text = strings.ReplaceAll(tree.String(), " ", `\x20`)
	compiled, err := regexp.Compile(p.Text)
	if err != nil || len(p.Text) > maxPattern || compiledSize(tree) > maxCompiled {
		return Pattern{}, errTooLarge
	}
	if unanchored, err := regexp.Compile(strings.TrimPrefix(text, "^")); err == nil {
		compiled = unanchored
	}
	p.Prefix, _ = compiled.LiteralPrefix()
	return p, nil
}

func (p *Pattern) confine(node *syntax.Regexp, repeats *int) error {
	switch node.Op {
	case syntax.OpBeginText:
		node.Op = syntax.OpBeginLine
	case syntax.OpEndText:
		node.Op = syntax.OpEndLine
	case syntax.OpAnyChar:
		node.Op = syntax.OpAnyCharNotNL
	case syntax.OpCharClass:
		node.Rune = confineClass(node.Rune)
		for r := 'A'; r <= 'Z'; r++ {
			p.Capitals = p.Capitals || inClass(node.Rune, r) && !inClass(node.Rune, unicode.ToLower(r))
		}
	case syntax.OpCapture:
		node.Name = ""
	case syntax.OpLiteral:
		p.Capitals = p.Capitals || node.Flags&syntax.FoldCase == 0 && slices.ContainsFunc(node.Rune, unicode.IsUpper)
		if i := slices.IndexFunc(node.Rune, func(r rune) bool { return r <= ' ' || r > '~' }); i >= 0 {
			return fmt.Errorf("no path has %q: percent-encode it", node.Rune[i])
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		*repeats++
		p.Fragile = p.Fragile || len(node.Sub[0].Sub) > 0 || isWord(node.Sub[0])
	}
	if node.Op == syntax.OpNoMatch || node.Op == syntax.OpCharClass && len(node.Rune) == 0 {
		return errors.New("the pattern has a part that no path can match")
	}
	for _, sub := range node.Sub {
		if err := p.confine(sub, repeats); err != nil {
			return err
		}
	}
	return nil
}

// confineClass leaves out the line break. HAProxy matches bytes, so a class has all that is not ASCII, or none of it.
func confineClass(ranges []rune) (confined []rune) {
	negated := len(ranges) > 0 && ranges[len(ranges)-1] == unicode.MaxRune
	add := func(from, to rune) {
		if n := len(confined); n > 0 && confined[n-1] == from-1 {
			confined[n-1] = to
		} else {
			confined = append(confined, from, to)
		}
	}
	for r := range rune(unicode.MaxASCII + 1) {
		if r != '\n' && (inClass(ranges, r) || r == 0 && negated) {
			add(r, r)
		}
	}
	if negated {
		add(unicode.MaxASCII+1, unicode.MaxRune)
	}
	return confined
}

func inClass(ranges []rune, r rune) bool {
	for pair := range slices.Chunk(ranges, 2) {
		if pair[0] <= r && r <= pair[1] {
			return true
		}
	}
	return false
}

// compiledSize estimates the bytes that PCRE takes. It writes out each repeat of anything but one character.
func compiledSize(node *syntax.Regexp) int {
	size := 8
	if node.Op == syntax.OpCharClass {
		return size + 33
	}
	size += 2 * len(node.Rune)
	for _, sub := range node.Sub {
		size += compiledSize(sub)
	}
	if node.Op == syntax.OpRepeat && (len(node.Sub[0].Sub) > 0 || isWord(node.Sub[0])) {
		size *= max(node.Min+1, node.Max)
	}
	return size
}

func isWord(node *syntax.Regexp) bool { return node.Op == syntax.OpLiteral && len(node.Rune) > 1 }
