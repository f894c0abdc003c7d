package render

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

func (g Global) userSettings(keyword string) []string {
	return settingsIn(g.base().Settings+"\n"+g.Snippet, keyword)
}

// settingsIn returns the words after a keyword, on each line of some config that has it.
func settingsIn(config, keyword string) (words []string) {
	unquote := strings.NewReplacer(`"`, "", "'", "")
	for line := range strings.Lines(config) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(unquote.Replace(line)); len(fields) > 0 && fields[0] == keyword {
			words = append(words, fields[1:]...)
		}
	}
	return words
}

// tlsOptions returns a bind line's words for TLS 1.2 with forward secrecy and authenticated encryption, or any TLS 1.3.
// They would override the user's global defaults, so they follow a higher version there, and yield to a list of ciphers.
func (g Global) tlsOptions() []string {
	options := []string{"ssl-min-ver", "TLSv1.2"}
	theirs := g.userSettings("ssl-default-bind-options")
	isVersion := func(option string) bool { return strings.HasPrefix(option, "no-tlsv") || option == "no-sslv3" }
	switch {
	case slices.ContainsFunc(theirs, isVersion) && !slices.Contains(theirs, "ssl-min-ver"):
		options = []string{"no-sslv3", "no-tlsv10", "no-tlsv11"} // HAProxy warns of a mix of the two forms
	case requiresTLS13(theirs):
		options = []string{"ssl-min-ver", "TLSv1.3"}
	}
	ciphers := g.userSettings("ssl-default-bind-ciphers")
	if len(ciphers) == 0 || strings.HasPrefix(ciphers[0], "PROFILE=") { // Red Hat's stock line, which is weaker than ours
		options = append(options, "ciphers", "ECDHE+AESGCM:ECDHE+CHACHA20")
	}
	return options
}

func requiresTLS13(options []string) bool {
	return slices.Contains(options, "force-tlsv13") ||
		slices.Contains(options, "no-tlsv12") ||
		strings.Contains(strings.Join(options, " "), "ssl-min-ver TLSv1.3")
}

// protocols returns the protocols to offer by ALPN. HTTP/2 needs buffers of 16 KiB.
func (g Global) protocols() string {
	if g.userNumber("tune.bufsize", 16<<10) < 16<<10 {
		return "http/1.1"
	}
	return "h2,http/1.1"
}

// buffers returns the size of ours, and the part of each that is kept free for the headers that rules add. HAProxy keeps only
// 1,024 bytes, and answers 500 if a body has filled the rest. It reports false for buffers that are the user's to size.
func (g Global) buffers(needs rules.Requirements) (size, reserve int, ours bool) {
	switch {
	case g.Base != nil || len(g.userSettings("tune.bufsize")) > 0:
		return g.userNumber("tune.bufsize", 16<<10), g.userNumber("tune.maxrewrite", 1<<10), false
	case needs.Verifier: // a login server may renew four cookies of 4 KB
		return 40 << 10, g.userNumber("tune.maxrewrite", 16<<10), true
	default:
		return 32 << 10, g.userNumber("tune.maxrewrite", 10<<10), true
	}
}

func (s *section) buffers(g Global, needs rules.Requirements) {
	if size, reserve, ours := g.buffers(needs); ours {
		s.set("tune.bufsize", strconv.Itoa(size))
		s.set("tune.maxrewrite", strconv.Itoa(reserve))
		s.lines(".if version_atleast(3.4)", "tune.bufsize.small 4096", ".endif")
	}
	if g.Base == nil && len(g.userSettings("tune.pattern.cache-size")) == 0 {
		s.set("tune.pattern.cache-size", "0") // it costs more than our tests, and never has a text that a pattern is tried on
	}
}

// room returns what one message may have. HAProxy keeps one place in its list of headers for the end, and reserves at most half.
func (l *layout) room() rules.Room {
	size, reserve, _ := l.global.buffers(l.required)
	return rules.Room{Headers: l.global.userNumber("tune.http.maxhdr", 101) - 1, Bytes: size - min(reserve, size/2)}
}

// userNumber returns the last value that the user gives a setting, which may be in KiB, or else a default.
func (g Global) userNumber(keyword string, number int) int {
	for _, text := range g.userSettings(keyword) {
		digits, inKiB := strings.CutSuffix(strings.ToLower(text), "k")
		if n, err := strconv.Atoi(digits); err == nil && inKiB {
			number = n << 10
		} else if err == nil {
			number = n
		}
	}
	return number
}
