package store

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file has the host names in the URLs of forward_auth.
// They are looked up as endpoints' names are, and reach HAProxy in a map.

// A loginHost is the last answer for such a name.
type loginHost struct {
	IP netip.Addr `json:"ip,omitzero"`
	// Failure is why the look-ups since have failed.
	Failure string `json:"failure,omitempty"`
}

// loginHostsOf returns the names in some rules.
func loginHostsOf(all []*spec.Rules) (hosts []string) {
	for _, r := range all {
		if r.ForwardAuth == nil || r.ForwardAuth.URL == "" {
			continue
		}
		if u, err := url.Parse(r.ForwardAuth.URL); err == nil && net.ParseIP(u.Hostname()) == nil {
			hosts = append(hosts, strings.ToLower(u.Hostname()))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// loginHostsIn returns the names in some rule sets.
func loginHostsIn(sets map[string]spec.Rules) []string {
	var all []*spec.Rules
	for _, r := range sets {
		all = append(all, &r)
	}
	return loginHostsOf(all)
}

// loginHosts returns the names in the rule sets, and in the rules of all definitions.
func (v View) loginHosts() []string {
	hosts := loginHostsIn(v.Setup().RuleSets)
	for d := range definitions.All(v, byLoginHost) {
		hosts = append(hosts, loginHostsOf(d.Service.AllRules())...)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// asAddress gives a host name the form in which [address.Lookup.All] takes it.
func asAddress(host string) string { return host + ":80" }

// locateLogins stores the answers for some hosts. While a look-up gets no answer, a host keeps its last address.
func (tx *txn) locateLogins(hosts []string, names address.Answers) {
	for _, host := range hosts {
		old := tx.Setup().LoginHosts[host]
		parsed, err := address.Parse(asAddress(host))
		var now loginHost
		if err == nil {
			now.IP, err = names.Any(parsed.Name, old.IP)
		}
		if err != nil {
			now.Failure = cmp.Or(old.Failure, err.Error())
		}
		if err != nil && !address.IsGone(err) {
			now.IP = old.IP
		}
		if now != old && now != (loginHost{}) {
			tx.editLoginHosts(func(all map[string]loginHost) { all[host] = now })
		}
	}
}

// keepLoginHosts forgets all but some hosts, which are in order.
func (tx *txn) keepLoginHosts(hosts []string) {
	for host := range tx.Setup().LoginHosts {
		if _, kept := slices.BinarySearch(hosts, host); !kept {
			tx.editLoginHosts(func(all map[string]loginHost) { delete(all, host) })
		}
	}
}

func (tx *txn) editLoginHosts(edit func(map[string]loginHost)) {
	s := *tx.Setup()
	hosts := map[string]loginHost{}
	maps.Copy(hosts, s.LoginHosts)
	edit(hosts)
	s.LoginHosts = hosts
	settings.Put(tx, &s)
	tx.revised = true
	tx.touched.LoginHosts = true
}

// loginEntries returns the entries that give HAProxy their addresses. A host with none has one that says so,
// since an entry that goes is deleted only after a while.
func (v View) loginEntries() (parts []rules.Part) {
	for host, answer := range v.Setup().LoginHosts {
		parts = append(parts, rules.VerifierAddress(host, answer.IP))
	}
	return parts
}

// loginFaults describes the look-ups that fail for some rules.
func (v View) loginFaults(all []*spec.Rules) (messages []string) {
	for _, host := range loginHostsOf(all) {
		switch answer := v.Setup().LoginHosts[host]; {
		case answer.Failure == "":
		case answer.IP.IsValid():
			messages = append(messages, fmt.Sprintf("forward_auth goes on asking %s: %s", answer.IP, answer.Failure))
		default:
			messages = append(messages, "forward_auth has nobody to ask, so those requests get 503: "+answer.Failure)
		}
	}
	return messages
}
