package config

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
)

var yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// These bound the search for a mistake.
const (
	maxHintLines = 10_000
	maxHintWidth = 1000
)

// commonMistakes are the usual causes of a syntax error, each with its fix.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`^ *\t`), "it is indented with a tab: use spaces"},
	{regexp.MustCompile("\u00a0"), "it has a no-break space: type an ordinary one"},
	{regexp.MustCompile("^```"), "it is a Markdown fence: delete it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "a comment begins with #, and JSON has none"},
	{regexp.MustCompile(`[:,\[-] *\*\.`), `put a wildcard host in quotes, as in "*.example.com"`},
	{regexp.MustCompile(`[\[{].*[^"']\$\{`), `within [ ] or { }, put a reference in quotes, as in "${env:TOKEN}"`},
	{regexp.MustCompile(`: +\[[0-9a-fA-F:]+\]:`), `put an IPv6 address in quotes, as in "[::1]:8080"`},
}

// explainSyntax adds the likely fix to the YAML parser's error, whose line may be a little off, or missing.
func explainSyntax(name string, data []byte, err error) error {
	message := yamlLine.ReplaceAllString(fmt.Sprintf("%.300s", err), "") // it can quote an anchor of any length
	at := 0
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		at, _ = strconv.Atoi(match[1])
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if at == 0 && number > maxHintLines {
			break
		}
		if at != 0 && (number < at-2 || number > at+2) {
			continue
		}
		for _, mistake := range commonMistakes {
			if mistake.pattern.Match(line[:min(len(line), maxHintWidth)]) {
				return fmt.Errorf("%s:%d: %s: %s", name, number, message, mistake.fix)
			}
		}
	}
	return fmt.Errorf("%s:%d: %s", name, max(at, 1), message)
}
