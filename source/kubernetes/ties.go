package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/wake"
)

// An object's age does not tell since when it has had a host. So the leader records which namespace has each,
// in more Leases, which are nobody's and outlast them all.

const (
	tiesAnnotation = "lbctl/hosts"
	// pageSize keeps a Lease's annotations well within their limit of 256 KiB.
	pageSize = 200 << 10
)

func (o Options) tying() ingress.Tying {
	switch {
	case o.TieHosts:
		return ingress.TiedOnGatewaysToo
	case o.UntieHosts:
		return ingress.Untied
	default:
		return ingress.Tied
	}
}

// pageName returns the name of one of the record's Leases.
func (r *replicas) pageName(page int) string {
	if page == 0 {
		return "lbctl-hosts-" + r.group()
	}
	return fmt.Sprintf("%s-%d", r.pageName(0), page)
}

func (r *replicas) isPage(lease *coordinationv1.Lease) bool {
	return strings.HasPrefix(lease.Name, r.pageName(0))
}

// pages returns the text of each of the record's Leases, by its name.
func (r *replicas) pages() map[string]string {
	pages := map[string]string{}
	for _, lease := range r.leases.All() {
		if r.isPage(lease) {
			pages[lease.Name] = lease.Annotations[tiesAnnotation]
		}
	}
	return pages
}

// ties returns the namespace of each host, as it is recorded. It is the same map until that changes.
// Only the planner's goroutine calls it.
func (r *replicas) ties() map[string]string {
	pages := r.pages()
	if maps.Equal(pages, r.readPages) {
		return r.readTies
	}
	r.readPages, r.readTies = pages, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		_ = json.Unmarshal([]byte(pages[name]), &r.readTies) // a damaged page is written anew
	}
	return r.readTies
}

// wantTies has the hosts' namespaces recorded, if this replica leads.
func (r *replicas) wantTies(ties map[string]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wantedTies == nil || !maps.Equal(r.wantedTies, ties) {
		wake.Nudge(r.wake)
	}
	r.wantedTies = ties
}

func (r *replicas) recordTies(ctx context.Context) error {
	r.mu.Lock()
	wanted := r.wantedTies
	r.mu.Unlock()
	if wanted == nil || !r.leads() {
		return nil
	}
	recorded := r.pages()
	pages := paginate(wanted, len(recorded))
	for i, page := range slices.Backward(pages) { // a host that moves on to a later page is then never on none
		text, _ := json.Marshal(page) // strings always encode
		if string(text) == cmp.Or(recorded[r.pageName(i)], "{}") {
			continue
		}
		if err := r.write(ctx, r.newLease(r.pageName(i), tiesAnnotation, string(text))); err != nil {
			return err
		}
	}
	return nil
}

// paginate deals the ties out to at least so many pages, of which the last may be empty.
func paginate(ties map[string]string, least int) []map[string]string {
	pages, size := []map[string]string{{}}, 0
	for _, host := range slices.Sorted(maps.Keys(ties)) {
		if size > pageSize {
			pages, size = append(pages, map[string]string{}), 0
		}
		pages[len(pages)-1][host] = ties[host]
		size += len(host) + len(ties[host]) + len(`"":"",`)
	}
	for len(pages) < least {
		pages = append(pages, map[string]string{})
	}
	return pages
}
