package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/textfile"
)

// This file puts the values of ${env:NAME} and ${file:PATH} in their places, in the config file alone.
// That is done to single values once the YAML is parsed, so what a variable or a file has stays text.

// References are those of one config file.
type References struct {
	// Files has the paths that they name, and Version is what [textfile.Version] gave just before each was read.
	Files   []string
	Version string
	// places has each value with a reference, after the key that it is under.
	places set.Set[[2]string]
}

// Changed reports whether any of the files has changed since it was read.
func (r References) Changed() bool { return textfile.Version(r.Files) != r.Version }

// An expander reads the references of one document.
type expander struct {
	References
	// file is the config file, at whose folder paths start.
	file string
	// only, if set, has the references that may be read. Any other is left as it is written.
	only *References
	// hints has a sentence for each line that looks as if it were meant to have a reference.
	hints map[int]string
}

var (
	reference = regexp.MustCompile(`\$?\$\{(env|file):([^}]*)(\}?)`)
	// shellStyle is as a shell or Compose would have a variable, and misspelt has a kind in another spelling.
	shellStyle = regexp.MustCompile(`\$\{([A-Z_][A-Z0-9_]+)(?::?[-?][^}]*)?\}|^\$([A-Z_][A-Z0-9_]+)$`)
	misspelt   = regexp.MustCompile(`(?i)\$?\{\s*(env|file)\s*[:.]\s*([^}\s]+)\s*\}`)
)

var (
	// snippetKeys have HAProxy's own syntax, in which ${NAME} is its variable.
	snippetKeys = []string{"snippet", "global", "defaults"}
	// pageKeys have HTML, in which ${NAME} may be JavaScript's.
	pageKeys = []string{"error_pages", "body"}
	// shownKeys are what commands go by, so their values cannot be hidden.
	shownKeys = []string{
		"name", "id", "service", "listener", "use", "host", "bind", "address", "node", "run", "listen", "member",
		"network", "projects", "state_dir", "binary",
	}
)

// expand returns a value with what its references stand for. The value is under a key, and isText unless it is parsed further.
func (e *expander) expand(n *yaml.Node, key string, isText bool) (text string, err error) {
	if e == nil || !strings.ContainsAny(n.Value, "${") {
		return n.Value, nil
	}
	e.hint(n, key)
	place := [2]string{key, n.Value}
	text = reference.ReplaceAllStringFunc(n.Value, func(written string) string {
		switch {
		case strings.HasPrefix(written, "$$"):
			return written[1:]
		case slices.Contains(snippetKeys, key):
			err = fmt.Errorf("%.80s cannot be in a snippet, where it would be read as HAProxy's config", written)
			return written
		case e.only != nil && !e.only.places.Has(place):
			e.hints[n.Line] = "only the references in the daemon's own config file are read, so this one stands for itself"
			return written
		}
		e.places.Add(place)
		value, failure := e.read(written)
		err = errors.Join(err, failure)
		if isText && !slices.Contains(shownKeys, key) {
			secret.Hide(value)
		}
		return value
	})
	return text, err
}

func (e *expander) read(written string) (string, error) {
	parts := reference.FindStringSubmatch(written)
	kind, name, isClosed := parts[1], parts[2], parts[3] != ""
	if !isClosed || name == "" {
		return "", fmt.Errorf("%.80s is not whole: write ${env:NAME} or ${file:PATH}, in quotes within [ ] or { }", written)
	}
	read := readVariable
	if kind == "file" {
		read = e.readFile
	}
	value, err := read(name)
	if err == nil && strings.TrimSpace(value) == "" { // it would delete a header, or turn a setting off
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("%.300s: %w", written, err)
	}
	return value, nil
}

func readVariable(name string) (string, error) {
	value, isSet := os.LookupEnv(name)
	if !isSet {
		return "", errors.New("that variable is not set in lbctl's environment")
	}
	return value, nil
}

func (e *expander) readFile(name string) (string, error) {
	path := resolvePath(e.file, name)
	e.Files = append(e.Files, path)
	e.Version += textfile.Version([]string{path})
	text, err := textfile.Read(path)
	return strings.TrimRight(text, "\r\n"), err
}

// hint notes a value that was probably meant to have a reference.
func (e *expander) hint(n *yaml.Node, key string) {
	if slices.Contains(snippetKeys, key) || slices.Contains(pageKeys, key) {
		return
	}
	const format = "%.80s is taken as it is written: did you mean ${%s:%.80s}?"
	rest := reference.ReplaceAllString(n.Value, "")
	if m := shellStyle.FindStringSubmatch(rest); m != nil {
		e.hints[n.Line] = fmt.Sprintf(format, m[0], "env", m[1]+m[2])
	} else if m := misspelt.FindStringSubmatch(rest); m != nil {
		e.hints[n.Line] = fmt.Sprintf(format, m[0], strings.ToLower(m[1]), m[2])
	}
}

// hints returns those of a document, each with its line.
func (d *document) hints() (list []string) {
	for _, line := range slices.Sorted(maps.Keys(d.expander.hints)) {
		list = append(list, fmt.Sprintf("%s:%d: %s", d.name, line, d.expander.hints[line]))
	}
	return list
}
