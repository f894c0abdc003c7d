package rules

import (
	"fmt"
	"strings"
)

var serverNames = kind{
	flag:    "server_names",
	about:   "server_names: a request on a connection that was made for another site gets 421, so the client makes a new one.",
	compile: (*draft).serverNames,
	lines:   (*writer).serverNames,
	apply:   func(*Passage) {}, // a request that is explained has its own host for a server name
}

// deepestWildcard is how many labels of a server name a wildcard can stand for.
const deepestWildcard = 4

// serverNames gives each name an entry "LIST|NAME". That of a wildcard begins with its dot, and that for any name is empty.
func (d *draft) serverNames(s Set) {
	names := s.last(func(l *Layer) bool { return len(l.ServerNames) > 0 }).ServerNames
	if len(names) == 0 {
		return
	}
	id := Digest("names " + strings.Join(names, " "))
	d.flag("server_names")
	d.refer("server_names", Part{ID: id, Entries: func() map[Entry]string {
		entries := map[Entry]string{}
		for _, name := range names {
			name, isException := strings.CutPrefix(strings.ToLower(name), "!")
			entries[Entry{Map: ValueMap, Key: id + "|" + strings.TrimLeft(name, "*")}] = fmt.Sprint(!isException)
		}
		return entries
	}})
}

func (w *writer) serverNames() {
	has := w.has("server_names")
	w.request("set-var(txn.lbctl_sni) ssl_fc_sni,lower if %s", has)
	w.request("unset-var(txn.lbctl_sni) if %s { req.hdr(host),field(1,:),lower,strcmp(txn.lbctl_sni) eq 0 }", has)
	differs := w.acl("other_name", "var(txn.lbctl_sni) -m len gt 0")
	w.load("names", w.value("server_names"), differs)
	lookUp := func(name string) {
		const format = "set-var(txn.lbctl_name_fits,ifnotset) 'var(txn.lbctl_names),concat(|%s),map(%s)' if %s"
		w.request(format, name, w.path(ValueMap), differs)
	}
	lookUp(",txn.lbctl_sni")
	for range deepestWildcard {
		w.request(`set-var(txn.lbctl_sni) 'var(txn.lbctl_sni),regsub("^.[^.]*[.]",.)' if %s`, differs)
		lookUp(",txn.lbctl_sni")
	}
	lookUp("")
	w.request("return status 421 if %s !{ var(txn.lbctl_name_fits) -m str true }", differs)
}
