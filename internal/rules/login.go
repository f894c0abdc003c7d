package rules

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/htpasswd"
)

var basicAuth = kind{
	flag:    "basic_auth",
	about:   "basic_auth: Lua checks the password. After an error there HAProxy goes on, so only its verdict lets a request in.",
	lua:     true,
	compile: (*draft).logins,
	lines:   (*writer).basicAuth,
	apply:   (*Passage).logIn,
}

// A login is one list of users, as lines of an htpasswd file. Of two for one name, the first counts, as it does in Apache.
type login struct {
	id, realm string
	lines     []string
}

func (s Set) logins() (logins []login) {
	for _, layer := range s.Layers {
		if a := layer.BasicAuth; a != nil {
			id := Digest("users " + strings.Join(a.Users, "\n"))
			logins = append(logins, login{id: id, realm: cmp.Or(a.Realm, "Restricted"), lines: a.Users})
		}
	}
	return distinct(logins, func(l login) string { return l.id })
}

// secretMark begins a hash in a value of [UserMap].
const secretMark = "secret:"

// part has "LIST/NAME" for each user, with the hash's cost in milliseconds and the hash.
func (l login) part() Part {
	return Part{ID: l.id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		for _, line := range l.lines {
			u, err := htpasswd.Parse(line)
			e := Entry{Map: UserMap, Key: l.id + "/" + url.QueryEscape(u.Name)}
			if err == nil && entries[e] == "" {
				entries[e] = fmt.Sprint(u.Cost.Milliseconds(), ",", secretMark, u.Hash)
			}
		}
		return entries
	}}
}

func (d *draft) logins(s Set) {
	logins := s.logins()
	if len(logins) == 0 {
		return
	}
	var ids []string
	for _, l := range logins {
		ids = append(ids, l.id)
		d.parts = append(d.parts, l.part())
	}
	d.flag("basic_auth")
	d.put("basic_auth", strings.Join(ids, ","))
	d.put("basic_auth/realm", escape(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(logins[len(logins)-1].realm)))
}

// CryptUser reads an entry of [UserMap]. It reports whether only a userlist, in the config, can check the hash.
func CryptUser(key, value string) (userlist, name, hash string, ok bool) {
	list, name, _ := strings.Cut(key, "/")
	name, _ = url.QueryUnescape(name)
	_, hash, _ = strings.Cut(value, secretMark)
	return "lbctl-" + list, name, hash, strings.HasPrefix(hash, "$") && !strings.HasPrefix(hash, "$apr1$")
}

func (w *writer) basicAuth() {
	const verdict = "{ var(txn.lbctl_login) -m str %s }"
	has := w.has("basic_auth")
	w.findSource()
	w.load("logins", w.value("basic_auth"), has)
	w.load("realm", w.value("basic_auth/realm"), has)
	w.script("http-request lua.lbctl_login if " + has)
	w.request("deny deny_status 401 if "+verdict, "wrong")
	w.request("deny deny_status 429 if "+verdict, "busy")
	w.request("deny deny_status 503 if %s !"+verdict, has, "right")
	w.forget("login")
	const challenge = `'Basic realm="%[var(txn.lbctl_realm),url_dec]", charset="UTF-8"'`
	w.response("set-header www-authenticate %s if "+verdict, challenge, "wrong")
	w.retryAfter()
}

func (p *Passage) logIn() {
	const cure = "send a name and a password"
	logins := p.set.logins()
	switch {
	case len(logins) == 0:
	case len(p.Header["Authorization"]) != 1:
		p.refuse(401, cure, "basic_auth answers 401: the request has no Authorization header")
	case p.World == nil:
		p.tell("basic_auth answers 401 unless the password is right, which is not checked here")
		p.qualify("gets 401 unless the password is right")
	case slices.ContainsFunc(logins, p.isStrangerTo):
		p.refuse(401, cure, "basic_auth answers 401: the name or the password is wrong")
	}
}

func (p *Passage) isStrangerTo(l login) bool {
	scheme, encoded, _ := strings.Cut(p.Header.Get("Authorization"), " ")
	decoded, _ := base64.StdEncoding.DecodeString(encoded)
	name, password, _ := strings.Cut(string(decoded), ":")
	i := slices.IndexFunc(l.lines, func(line string) bool { return strings.HasPrefix(line, name+":") })
	return !strings.EqualFold(scheme, "Basic") || i < 0 || !p.World.Knows(l.lines[i], name, password)
}
