package stack

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file reads the rule of a Traefik router, in the syntax of its versions 2 and 3.

// A match is one way to meet a rule, as the labels of a route. Its "host" may be a list.
type match = values

// maxMatches bounds what one rule can be multiplied out to.
const maxMatches = 256

var ruleToken = regexp.MustCompile("`[^`]*`|\"(?:[^\"\\\\]|\\\\.)*\"|&&|\\|\\||\\w+|\\S")

type ruleParser struct {
	tokens []string
	err    error
}

// parseRule returns the matches of which a request must meet one.
func parseRule(rule string) ([]match, error) {
	if len(rule) > 1<<16 {
		return nil, errors.New("it is longer than the limit of 64 KiB")
	}
	p := &ruleParser{tokens: ruleToken.FindAllString(rule, -1)}
	matches := p.either()
	if len(p.tokens) > 0 {
		p.fail("%.40q is out of place", p.tokens[0])
	}
	return joinHosts(matches), p.err
}

func (p *ruleParser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.tokens = nil
}

func (p *ruleParser) next() (token string) {
	if len(p.tokens) > 0 {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

func (p *ruleParser) takes(token string) bool {
	return len(p.tokens) > 0 && p.tokens[0] == token && p.next() != ""
}

func (p *ruleParser) either() []match {
	matches := p.both()
	for p.takes("||") {
		matches = append(matches, p.both()...)
	}
	return matches
}

func (p *ruleParser) both() []match {
	matches := p.term()
	for p.takes("&&") {
		others := p.term()
		if len(matches)*len(others) > maxMatches {
			p.fail("it comes to more than the limit of %d routes", maxMatches)
			return nil
		}
		var product []match
		for _, a := range matches {
			for _, b := range others {
				product = append(product, p.join(a, b))
			}
		}
		matches = product
	}
	return matches
}

func (p *ruleParser) join(a, b match) match {
	joined := maps.Clone(a)
	for key, value := range b {
		if had, has := a[key]; has && had != value {
			p.fail("it asks for more than one %s at once", key)
		}
		joined[key] = value
	}
	return joined
}

func (p *ruleParser) term() (matches []match) {
	name := p.next()
	switch {
	case name == "!":
		p.fail("a route cannot be the opposite of another: give the exception a route of its own, which is more specific")
	case name == "(":
		matches = p.either()
	case !p.takes("("):
		p.fail("%.40q is out of place", name)
	default:
		matches = p.matcher(name, p.arguments())
	}
	if !p.takes(")") {
		p.fail("a ) is missing")
	}
	return matches
}

func (p *ruleParser) arguments() (arguments []string) {
	for more := true; more; more = p.takes(",") {
		token := p.next()
		if len(token) < 2 || token[0] != '`' && token[0] != '"' {
			p.fail("%.40q is not in backquotes", token)
			return nil
		}
		arguments = append(arguments, token[1:len(token)-1])
	}
	return arguments
}

func (p *ruleParser) matcher(name string, arguments []string) (matches []match) {
	kind := strings.ToLower(name)
	if (kind == "header" || kind == "headers" || kind == "query") && len(arguments) == 2 && !strings.Contains(arguments[0], "=") {
		key := map[bool]string{true: "query.", false: "headers."}[kind == "query"]
		return []match{{key + arguments[0]: arguments[1]}}
	}
	if kind == "method" || kind == "clientip" {
		key := map[string]string{"method": "methods", "clientip": "allow"}[kind]
		return []match{{key: strings.Join(arguments, ",")}}
	}
	for _, argument := range arguments {
		m, ok := placeOf(kind, argument)
		if !ok {
			p.fail("lbctl has nothing like %s(%.100s)", name, argument)
		}
		matches = append(matches, m)
	}
	return matches
}

// placeOf returns the match for a host or a path.
func placeOf(kind, text string) (match, bool) {
	hasPlaceholder := strings.Contains(variables.ReplaceAllString(text, ""), "{")
	switch kind {
	case "host", "hostheader":
		return match{"host": text}, true
	case "hostsni":
		if text == "*" {
			return match{}, true
		}
		return match{"host": text}, true
	case "hostregexp":
		return wildcardOf(text)
	case "pathprefix":
		return match{"path": text}, !hasPlaceholder
	case "path":
		return match{"path": text, "match": "exact"}, !hasPlaceholder
	case "pathregexp":
		return match{"path": wholePath(text), "match": "regex"}, true
	default:
		return nil, false
	}
}

var (
	anyHost   = regexp.MustCompile(`^\^?(?:\{\w+:)?\.[+*]\}?\$?$`)
	subdomain = regexp.MustCompile(`^\^?(?:\{\w+(?::(\.[+*]|\[[^\]]+\][+*]))?\}|(\.[+*]|\[[^\]]+\]\+))` +
		`\\?\.((?:[-\w]|\\?\.|` + variables.String() + `)+)\$?$`)
)

// wildcardOf takes the patterns that stand for any host, or for any name in a domain.
func wildcardOf(pattern string) (match, bool) {
	m := subdomain.FindStringSubmatch(pattern)
	if m == nil {
		return match{}, anyHost.MatchString(pattern)
	}
	stars := "*."
	if strings.HasPrefix(m[1]+m[2], ".") {
		stars = "**."
	}
	return match{"host": stars + strings.ReplaceAll(m[3], `\`, "")}, true
}

// wholePath returns a pattern that matches the whole of each path in which Traefik's finds a match.
func wholePath(pattern string) string {
	inner, isAtStart := strings.CutPrefix(pattern, "^")
	if !isAtStart || strings.Contains(inner, "|") {
		return ".*(?:" + pattern + ").*"
	}
	if whole, isAtEnd := strings.CutSuffix(inner, "$"); isAtEnd && !strings.HasSuffix(whole, `\`) {
		return whole
	}
	return inner + ".*"
}

// joinHosts makes one match of those that differ in nothing but their hosts.
func joinHosts(matches []match) (joined []match) {
	for _, m := range matches {
		i := slices.IndexFunc(joined, func(other match) bool {
			same := maps.Clone(other)
			same["host"] = m["host"]
			return other["host"] != "" && m["host"] != "" && maps.Equal(same, m)
		})
		if i < 0 {
			joined = append(joined, m)
		} else {
			joined[i]["host"] += "," + m["host"]
		}
	}
	return joined
}
