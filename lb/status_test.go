package lb_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestTheStatusOfAServiceLeavesOutWhatIsAboutOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lbtest.New(t, lb.Config{AuditInterval: time.Second})
		on := func(node, address string) lb.Endpoint {
			return lb.Endpoint{ID: "on-" + node, Node: node, Address: address}
		}
		for _, address := range []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"} {
			b.SetHealthy(address, false)
		}
		shop := testbed.Hosted("shop", on("dead", "127.0.0.1:1"), on("alive", "127.0.0.1:2"))
		blog := testbed.Hosted("blog", on("gone", "127.0.0.1:3"))
		wiki := testbed.Hosted("wiki", on("alive", "127.0.0.1:4"), on("held", "127.0.0.1:5"))
		wiki.Routes = append(wiki.Routes, lb.Route{Listener: "nowhere"})
		shop.Routes = append(shop.Routes, lb.Route{Listener: "nowhere"})
		_, _ = b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop, blog, wiki}})
		_, err := b.ApplyContext(t.Context(), lb.Event{Type: lb.Hold, Service: "wiki", ID: "on-held"})
		require.NoError(t, err)
		subjects := func(s lb.Status) (list []string) {
			for _, p := range s.Problems {
				list = append(list, string(p.Kind)+" "+p.Subject)
			}
			return list
		}
		testbed.Eventually(t, "the nodes are blamed", func() bool { return slices.Contains(subjects(b.Status()), "node-unreachable gone") })
		require.Subset(t, subjects(b.Status()), []string{"rejected wiki", "service-unserved blog"})

		status := b.StatusOf("shop", "unknown")
		assert.Equal(t, []string{"service-unserved shop", "node-unreachable dead", "rejected shop"}, subjects(status), "the worst comes first")
		assert.Equal(t, b.Status().Services[1:2], status.Services)
		assert.Empty(t, status.Holds)
		assert.Len(t, b.StatusOf("wiki").Holds, 1)
	})
}
