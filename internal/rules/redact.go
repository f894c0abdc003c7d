package rules

import (
	"regexp"
	"strings"

	"github.com/lbctl/lbctl/internal/secret"
)

// In each of these, what lies between the two groups may be a secret.
var secrets = []*regexp.Regexp{
	regexp.MustCompile(`(,` + secretMark + `| password ')[^\s"']*()`),
	// The query of a verifier's URL.
	regexp.MustCompile(`(%3F)[^,\s]*(,[^;\s]*;)`),
	// The value for a header whose name says that it is a credential.
	regexp.MustCompile(`((?:request|response)(?:-add)?:[\w.-]*(?:` + secretWords + `)[\w.-]*=\S+\+ )\S+()`),
	// The values that a route wants of a header, and of a cookie. In a command, each backslash is doubled.
	regexp.MustCompile(`(\(\?s:\.\*\)\\+n[^:\s]+:\\+x20)\S*?(\\+r\))`),
	regexp.MustCompile(`(=\\+x22\?)\S*?(\\+x22\?\\+x20\*)`),
	// The value that it wants of a parameter, each of whose bytes may be escaped.
	regexp.MustCompile(`(\)=)\(\?:%\S*?(&\.\*\))`),
}

// Redact takes the hashes of passwords, and other secrets, out of a config, a map, a command or a reply.
func Redact(text string) string {
	for _, pattern := range secrets {
		text = pattern.ReplaceAllString(text, "${1}"+secret.Mask+"$2")
	}
	return secret.Redact(text)
}

// secretWords are in the names of the headers, cookies and parameters whose values lbctl never shows.
const secretWords = "auth|cookie|token|key|jwt|session|secret|pass"

// IsSecret reports whether a name has one of those words.
var IsSecret = regexp.MustCompile("(?i)" + secretWords).MatchString

// RedactValue is [Redact] for the value of an entry with a key.
func RedactValue(key, value string) string {
	_, redacted, _ := strings.Cut(Redact(key+" "+value), " ")
	return redacted
}
