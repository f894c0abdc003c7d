package httpapi

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/lbctl/lbctl/internal/input/config"
)

// Tokens are those that a [Guard] takes. Each function returns "" if there is none.
type Tokens struct {
	Full, Read func() string
	// Setting gives the first. The refusals name it.
	Setting string
}

// Guard decides who may use the API over TCP. Anyone may use the probes. A
// client on loopback may read, if it asks for a loopback host: a page that has
// rebound its own name to 127.0.0.1 still asks for that name. All else needs
// the token, and is refused if that is empty.
//
// A browser may give the token as a password, to read. Browsers repeat a
// password for any site's requests, so a change needs it as a bearer token.
//
// A second token may be good for reading alone.
func Guard(tokens Tokens, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		if !isPublic(r) {
			if err := origins.Check(r); err != nil {
				return &Error{Status: http.StatusForbidden, Message: "a page of another site may not make changes"}
			}
			if err := tokens.check(w, r); err != nil {
				return err
			}
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

// OnlyMetrics lets anyone read the metrics and the probes, and nobody anything else.
func OnlyMetrics(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		mux.Handle("GET "+path, next)
	}
	return mux
}

// isPublic reports whether a request needs no token: it is a probe, or a local read that offers none.
func isPublic(r *http.Request) bool {
	if !isHarmless(r) {
		return false
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return true
	}
	given, _ := givenToken(r)
	return given == "" && isLocal(r)
}

// isHarmless reports whether a request only reads, and nothing that is secret, as what an owner applied may be.
func isHarmless(r *http.Request) bool {
	return isRead(r) && !strings.HasPrefix(r.URL.Path, "/v1/owners/")
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// ownHeader is how the dashboard sends the token, since a route in front of it may need Authorization for its own password.
const ownHeader = "Lbctl-Token"

// givenToken returns a request's bearer token or, for a read, its password. It is "" if there is neither.
func givenToken(r *http.Request) (token string, bearer bool) {
	if token := r.Header.Get(ownHeader); token != "" {
		return token, true
	}
	scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return credentials, true
	}
	if _, password, ok := r.BasicAuth(); ok && isRead(r) {
		return password, false
	}
	return "", false
}

// check returns the refusal for a request without a token that is good for it, and sets the header that asks for one.
func (t Tokens) check(w http.ResponseWriter, r *http.Request) error {
	full, read, setting := t.Full(), t.Read(), t.Setting
	given, bearer := givenToken(r)
	canRead := read != "" && constantTimeEqual(given, read)
	switch {
	case canRead && isHarmless(r):
		return nil
	case canRead:
		return &Error{Status: http.StatusForbidden, Message: "that token can only read: this needs the token of " + setting}
	case full != "" && constantTimeEqual(given, full):
		return nil
	case full == "" && (read == "" || !isHarmless(r)):
		return &Error{Status: http.StatusForbidden, Message: "this needs a token, and " + setting + " gives none"}
	}

	challenge := "Bearer"
	if isRead(r) && !bearer {
		challenge = `Basic realm="lbctl: any name, and the token as the password"`
	}
	w.Header().Set("WWW-Authenticate", challenge)
	if given != "" {
		return &Error{Status: http.StatusUnauthorized, Message: "that is not the token of " + setting}
	}
	return &Error{
		Status:  http.StatusUnauthorized,
		Message: "this needs the token of " + setting + `, as "Authorization: Bearer TOKEN"`,
	}
}

func constantTimeEqual(a, b string) bool {
	x := sha256.Sum256([]byte(a))
	y := sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// isLocal is false for what a proxy on this machine has forwarded.
func isLocal(r *http.Request) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	asked, _ := netip.ParseAddr(host)
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	loopbackHost := asked.IsLoopback() || strings.EqualFold(host, "localhost")
	forwarded := r.Header.Get("X-Forwarded-For") != "" || r.Header.Get("Forwarded") != ""
	return remote.Addr().IsLoopback() && loopbackHost && !forwarded
}

// TokensOf returns the tokens in the files that some settings name.
func TokensOf(c config.Admin) (Tokens, error) {
	const setting = "admin.token_file"
	full, err := tokenIn(c.TokenFile, setting)
	read, readErr := tokenIn(c.ReadTokenFile, "admin.read_token_file")
	return Tokens{Full: full, Read: read, Setting: setting}, errors.Join(err, readErr)
}

// tokenIn returns a function that reads the token from a file, so that it can be
// changed without a restart. A file that does not exist is created, with a random one.
func tokenIn(path, setting string) (func() string, error) {
	token := func() string {
		text, _ := os.ReadFile(path)
		return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	}
	if path == "" {
		return token, nil
	}
	_, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		err = renameio.WriteFile(path, []byte(rand.Text()+"\n"), 0o600)
	}
	if err == nil && token() == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return token, nil
}
