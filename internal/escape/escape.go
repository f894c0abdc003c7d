// Package escape keeps text from being read as anything else.
package escape

import (
	"strings"
	"unicode"
)

var escaper = strings.NewReplacer(" ", `\ `, "\t", "\\\t", ";", `\;`, `\`, `\\`)

// Socket makes s one literal word of a command for HAProxy's socket.
func Socket(s string) string { return escaper.Replace(s) }

// Shell makes s one literal word of a shell's command.
func Shell(s string) string {
	if s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Line makes any text one line that is safe to show on a terminal.
func Line(s string) string {
	s = strings.ToValidUTF8(s, "")
	s = strings.ReplaceAll(s, "\n", "; ")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
