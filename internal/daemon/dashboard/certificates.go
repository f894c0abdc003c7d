package dashboard

import (
	"cmp"
	"slices"

	"github.com/lbctl/lbctl/internal/acme"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/lb"
)

// A certificate is one that is in force, or that ACME is to bring.
type certificate struct {
	lb.CertificateStatus
	ACME *lb.ACMEStatus `json:"acme,omitempty"`
	// Served has the hosts of the routes whose clients get it, and Unfit those of them that it is not for.
	Served []string `json:"served"`
	Unfit  []string `json:"unfit"`
}

// listCertificates puts first those that are missing, and then those that expire soonest.
func listCertificates(status lb.Status, uses map[string]inspect.Use, find search) []certificate {
	var list []certificate
	ordered := map[string]bool{}
	for _, a := range status.ACME {
		c := lb.CertificateStatus{Name: a.Host, Owner: acme.Owner, Hosts: []string{a.Host}, Expires: a.Expires}
		list = append(list, certificate{CertificateStatus: c, ACME: &a})
		ordered[a.Host] = true
	}
	for _, c := range status.Certificates {
		if c.Owner != acme.Owner || !ordered[c.Name] {
			list = append(list, certificate{CertificateStatus: c})
		}
	}
	distinct := func(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
	for i, c := range list {
		use := uses[c.Owner+"/"+c.Name]
		list[i].Served, list[i].Unfit = distinct(slices.Concat(use.Fit, use.Unfit)), distinct(use.Unfit)
	}
	list = slices.DeleteFunc(list, func(c certificate) bool {
		return !find.finds(slices.Concat([]string{c.Name, c.Owner, c.Listener}, c.Hosts, c.Served)...)
	})
	slices.SortFunc(list, func(a, b certificate) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Name, b.Name)) })
	return list
}
