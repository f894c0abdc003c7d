package lbtest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/lb"
)

func TestWhereGoesByTheMapsAndNotByTheStore(t *testing.T) {
	b := New(t, lb.Config{AuditInterval: time.Hour, Services: []lb.Service{
		{Name: "shop", Routes: []lb.Route{{Host: "shop.test"}}, Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:1"}}},
		{Name: "blog", Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:2"}}},
	}})
	require.Equal(t, []string{"127.0.0.1:1"}, b.Where("http://shop.test/"))
	_, err := b.haproxy.Exchange(t.Context(), haproxy.Current, "set map /lbtest/maps/web.map shop.test/ blog")
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:2"}, b.Where("http://shop.test/"))
}

func TestTheMapsAndExplainAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(choices string) string {
			list := strings.Split(choices, "|")
			return list[random.IntN(len(list))]
		}
		b := New(t, lb.Config{Listeners: []lb.Listener{
			{Name: "web", Bind: "8080"}, {Name: "alt", Bind: "8081"}, {Name: "secure", Bind: "443", Protocol: lb.HTTPS},
			{Name: "pass", Bind: "8443", Protocol: lb.SNI}, {Name: "db", Bind: "5432", Protocol: lb.TCP},
		}})
		routed := 0
		for range 30 {
			services := []lb.Service{
				{Name: "pass", Routes: []lb.Route{{Listener: "pass", Host: pick("|a.test|*.a.test")}}},
				{Name: "db", Routes: []lb.Route{{Listener: "db"}}},
			}
			for i := range 5 {
				r := lb.Route{Listener: pick("||web|alt|secure"), Host: pick("|a.test|*.a.test|x.a.test"), Path: pick("/|/p|/p/q"), Match: lb.Match(pick("||exact"))}
				if random.IntN(4) == 0 {
					r.Split = []lb.Share{{Service: "s0", Weight: 1}, {Service: pick("s1|db|none"), Weight: 1}}
				}
				services = append(services, lb.Service{Name: fmt.Sprint("s", i), Routes: []lb.Route{r}})
			}
			_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: services})
			require.NoError(t, err)

			for range 20 {
				url := fmt.Sprintf(pick("http://%s|http://%s:8081|https://%s|tls://%s:8443|tcp://%s:5432|http://%s:9"), pick("a.test|X.a.test.|y.a.test|b.test")) + pick("|/p|/p/|/pq|/p/q/r")
				found, err := b.Explain(t.Context(), url)
				require.NoError(t, err)
				var explained []string
				for _, x := range found[1:] {
					explained = append(explained, x.Service)
				}
				require.Equal(t, explained, b.services(url), url)
				routed += min(len(explained), 1)
			}
		}
		assert.Greater(t, routed, 200)
	})
}
