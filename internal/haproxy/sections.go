package haproxy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file finds the few lines of a user's config that lbctl depends on. Whether that config is valid, only HAProxy judges.

var sectionKinds = strings.Fields(`global defaults frontend backend listen userlist peers resolvers cache program
	http-errors ring mailers log-forward log-profile fcgi-app crt-store traces acme`)

// A section is one of the user's.
type section struct {
	kind, name string
	// where is its file and line.
	where string
	// lines has the words of each, with variables filled in.
	lines [][]string
	// defaults is the section that it inherits from, or nil.
	defaults *section
}

// A scanner reads files in the order in which HAProxy does.
type scanner struct {
	sections []*section
	// env is HAProxy's, as far as it is known. Our own fills the gaps.
	env map[string]string
	// binary judges the conditions of .if and .elif. Without one, they all hold.
	binary string
	// err is why a condition could not be judged.
	err error
	// branches has the state of each .if that is open.
	branches []branch
}

// conditionPatience is for a machine that is busy, and is within the time after which the loop counts as stuck.
const conditionPatience = 8 * time.Second

type branch struct{ active, taken bool }

func (s *scanner) scan(path, text string) {
	current := &section{}
	for number, line := range strings.Split(text, "\n") {
		words := s.words(line)
		switch {
		case len(words) == 0:
		case strings.HasPrefix(words[0], "."):
			s.follow(words[0], strings.Join(rawWords(line)[1:], " "))
		case slices.ContainsFunc(s.branches, func(b branch) bool { return !b.active }):
		case slices.Contains(sectionKinds, words[0]):
			current = s.open(words, fmt.Sprintf("%s:%d", path, number+1))
		default:
			current.lines = append(current.lines, words)
			if len(words) == 3 && (words[0] == "setenv" || words[0] == "presetenv" && s.variable(words[1]) == "") {
				s.env[words[1]] = words[2]
			}
		}
	}
}

// follow takes a directive, such as .if, with the rest of its line.
func (s *scanner) follow(directive, condition string) {
	if directive == ".if" {
		s.branches = append(s.branches, branch{})
	}
	if len(s.branches) == 0 {
		return
	}
	switch b := &s.branches[len(s.branches)-1]; directive {
	case ".if", ".elif", ".else":
		b.active = !b.taken && (directive == ".else" || s.holds(condition))
		b.taken = b.taken || b.active
	case ".endif":
		s.branches = s.branches[:len(s.branches)-1]
	}
}

func (s *scanner) holds(condition string) bool {
	if s.binary == "" || s.err != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), conditionPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.binary, "-cc", condition)
	cmd.Env = os.Environ()
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	err := cmd.Run()
	if err != nil && cmd.ProcessState.ExitCode() < 0 { // it has not run to its end, and so has given no verdict
		s.err = fmt.Errorf("haproxy -cc could not judge the condition %.300q: %w", condition, cmp.Or(context.Cause(ctx), err))
	}
	return err == nil
}

func (s *scanner) open(words []string, where string) *section {
	next := &section{kind: words[0], where: where}
	from := slices.Index(words, "from")
	if len(words) > 1 && from != 1 {
		next.name = words[1]
	}
	for _, earlier := range s.sections {
		isNamed := from > 0 && from+1 < len(words) && earlier.name == words[from+1]
		if earlier.kind == "defaults" && (isNamed || from < 0 && next.kind != "defaults") {
			next.defaults = earlier
		}
	}
	s.sections = append(s.sections, next)
	return next
}

// word matches a word of a config, which may have quoted parts, or a comment.
var word = regexp.MustCompile(`#.*|(?:"(?:\\.|[^"])*"|'[^']*'|\\.|[^\s#])+`)

var quotedPart = regexp.MustCompile(`"(?:\\.|[^"])*"|'[^']*'|\\.`)

func rawWords(line string) []string {
	return slices.DeleteFunc(word.FindAllString(line, -1), func(text string) bool { return text[0] == '#' })
}

func (s *scanner) words(line string) (words []string) {
	for _, text := range rawWords(line) {
		words = append(words, quotedPart.ReplaceAllStringFunc(text, s.unquote))
	}
	return words
}

func (s *scanner) unquote(part string) string {
	switch part[0] {
	case '\\':
		return part[1:]
	case '"': // HAProxy fills in variables only here
		return os.Expand(part[1:len(part)-1], s.variable)
	default:
		return part[1 : len(part)-1]
	}
}

// variable takes NAME, or NAME-DEFAULT.
func (s *scanner) variable(text string) string {
	name, fallback, _ := strings.Cut(text, "-")
	if value, ok := s.env[name]; ok {
		return value
	}
	if value, ok := os.LookupEnv(name); ok {
		return value
	}
	return fallback
}

// setting returns the words after some first ones, on the last line that has them here or else in its defaults.
func (s *section) setting(first ...string) (rest []string, found bool) {
	for ; s != nil; s = s.defaults {
		for _, words := range slices.Backward(s.lines) {
			if len(words) >= len(first) && slices.Equal(words[:len(first)], first) {
				return words[len(first):], true
			}
		}
	}
	return nil, false
}

// value returns the word after a keyword, or "".
func (s *section) value(keyword string) string {
	if rest, _ := s.setting(keyword); len(rest) > 0 {
		return rest[0]
	}
	return ""
}

func (s *section) isBackend() bool { return s.kind == "backend" || s.kind == "listen" }

func (s *section) String() string { return fmt.Sprintf(`%s has "%s %s"`, s.where, s.kind, s.name) }
