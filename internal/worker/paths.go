package worker

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"path"
	"strings"
)

// InSnippet reports whether a backend's snippet defines a server, which is then the user's own.
func InSnippet(snippet, server string) bool {
	for words := range SnippetLines(snippet) {
		if len(words) < 2 {
			continue
		}
		named := words[0] == "server" && words[1] == server
		numbered := words[0] == "server-template" && strings.HasPrefix(server, words[1])
		if named || numbered {
			return true
		}
	}
	return false
}

// MapPath returns the path of a frontend's map, which is also its name on the socket.
func MapPath(dir, frontend string) string { return path.Join(dir, MapFile(frontend)) }

// MapFile returns the path of a frontend's map of routes, from the state folder.
func MapFile(frontend string) string {
	return "maps/" + ShortName(frontend) + ".map"
}

// PatternFile returns the path of one of a frontend's lists of patterns, from the state folder. No name has a "+".
func PatternFile(frontend, list string) string {
	return "maps/" + ShortName(frontend) + "+" + list + ".map"
}

// CertificateList returns the path of a frontend's crt-list, which is also its name on the socket.
func CertificateList(dir, frontend string) string {
	return path.Join(dir, CertificateFile(frontend, "list"))
}

// These folders have only files that were rendered. Any other there is an old key or script, to be deleted.
const (
	CertificateFolder = "certs"
	ScriptFolder      = "lua"
)

// CertificateFile returns the path of one of a frontend's files of TLS, from the state folder.
func CertificateFile(frontend, name string) string {
	return path.Join(CertificateFolder, ShortName(frontend), name)
}

// ShortName is for files, whose names cannot be as long as the longest section's.
func ShortName(section string) string {
	if len(section) > 64 {
		return section[:64] + "-" + Digest(section)[:8]
	}
	return section
}

// Digest returns a short hash of some text.
func Digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}

// SnippetLines yields the words of each line that has any.
func SnippetLines(text string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 0 && !yield(words) {
				return
			}
		}
	}
}
