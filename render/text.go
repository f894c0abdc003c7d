package render

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/internal/worker"
)

// checkWord refuses text that is empty, or has anything but letters, digits and the given punctuation.
func checkWord(what, s, punctuation string) error {
	if s == "" {
		return fmt.Errorf("%s is empty", what)
	}
	if err := valid.Word(s, punctuation); err != nil {
		return fmt.Errorf("%s %w", what, err)
	}
	return nil
}

// checkName refuses what HAProxy does not allow in the name of a proxy or server.
func checkName(what, s string) error {
	return checkWord(what, s, "-_.:")
}

// checkText refuses control characters, which no quoting keeps on one line.
func checkText(what, s string) error {
	for _, r := range s {
		if unicode.IsControl(r) {
			return fmt.Errorf("%s %.300q contains the control character %q", what, s, r)
		}
	}
	return nil
}

// checkPath refuses what cannot be in the path of a request line.
func checkPath(what, s string) error {
	if !strings.HasPrefix(s, "/") {
		return fmt.Errorf("%s %.300q must begin with /", what, s)
	}
	if len(s) > 1024 {
		return errors.New(what + " is longer than the limit of 1024 bytes")
	}
	for _, r := range s {
		if r <= ' ' || r > '~' || r == '#' {
			return fmt.Errorf("%s %.300q contains %q: percent-encode it", what, s, r)
		}
	}
	return nil
}

// quote makes s one literal word of a config line.
func quote(s string) string {
	if s != "" && !strings.ContainsAny(s, " \t#'\"\\$") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// duration writes d as HAProxy reads it, rounded up to a millisecond.
func duration(d time.Duration) string {
	if d%time.Second == 0 {
		return strconv.FormatInt(int64(d/time.Second), 10) + "s"
	}
	return strconv.FormatInt(int64((d+time.Millisecond-1)/time.Millisecond), 10) + "ms"
}

// multiline makes text with line breaks one word.
func multiline(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(s) + `"`
}

// checkSnippet refuses a snippet that would end the section that it is in, and so reach into another's.
func checkSnippet(text string) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("the snippet contains a zero byte")
	}
	sections := []string{
		"global", "defaults", "frontend", "backend", "listen", "resolvers", "userlist", "peers", "mailers", "cache",
		"program", "http-errors", "ring", "log-forward", "fcgi-app", "crt-store", "traces", "acme", "log-profile",
	}
	for words := range worker.SnippetLines(text) {
		if slices.Contains(sections, strings.Trim(words[0], `"'`)) {
			return fmt.Errorf("the snippet opens a %.60s section: only the global snippet may", words[0])
		}
	}
	return nil
}

func checkPrefixes(prefixes []netip.Prefix) error {
	if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !p.IsValid() }) {
		return errors.New("an address range is not valid")
	}
	return nil
}
