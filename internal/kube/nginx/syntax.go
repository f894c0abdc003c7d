package nginx

import (
	"errors"
	"regexp"
	"strings"
)

// A directive is a name and its arguments, without their quotes.
type directive []string

// A statement is a directive, with its block if it has one.
type statement struct {
	directive
	block    []directive
	hasBlock bool
}

var (
	token    = regexp.MustCompile(`(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[;{}"']|(?:\$\{\w+\}|[^\s;{])+`)
	unescape = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")

	errSyntax = errors.New("a quote, a brace or a ; is missing or out of place, or a block is within another")
)

func parseSnippet(text string) (statements []statement, err error) {
	var open directive
	var inBlock bool
	for _, word := range token.FindAllString(text, -1) {
		switch {
		case word[0] == '#':
		case word == "{" && open != nil && !inBlock:
			statements, open, inBlock = append(statements, statement{directive: open, hasBlock: true}), nil, true
		case word == "}" && open == nil && inBlock:
			inBlock = false
		case word == ";" && open != nil && inBlock:
			last := &statements[len(statements)-1]
			last.block, open = append(last.block, open), nil
		case word == ";" && open != nil:
			statements, open = append(statements, statement{directive: open}), nil
		case len(word) == 1 && strings.ContainsAny(word, `;{}"'`):
			return nil, errSyntax
		case word[0] == '"' || word[0] == '\'':
			open = append(open, unescape.Replace(word[1:len(word)-1]))
		default:
			open = append(open, unescape.Replace(word))
		}
	}
	if open != nil || inBlock {
		return nil, errSyntax
	}
	return statements, nil
}
