package testbed

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// SecondFormat returns the services that the stored samples of format 2 have, of the owner "team". It must never change.
func SecondFormat() []lb.Service {
	type pairs = map[string]string
	ruled := func(path string, rules lb.Rules) lb.Route {
		return lb.Route{Host: "**.blog.test", Path: path, Rules: rules}
	}
	cors := lb.CORS{
		Origins: []string{"https://a.test"}, Methods: []string{"PUT"}, Headers: []string{"X-A"},
		ExposeHeaders: []string{"X-B"}, Credentials: true, MaxAge: time.Hour,
	}
	verifier := lb.ForwardAuth{Service: "shop", Path: "/verify", CopyHeaders: []string{"X-User"}, SignIn: "https://in.test/"}
	redirect := lb.Redirect{Scheme: "https", Host: "a.test", Port: 81, Prefix: "/new", Status: 301}
	users := []string{"ada:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="}
	return []lb.Service{{
		Name:      "blog",
		Compress:  true,
		RetryOn:   []int{502},
		Timeouts:  lb.Timeouts{Unserved: new(7 * time.Second)},
		Endpoints: []lb.Endpoint{{ID: "a", Address: "unix:/run/blog.sock", Weight: 7}},
		Routes: []lb.Route{
			{
				ID: "users", Created: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), Path: `/u/(\d+)`, Match: lb.Regex,
				Methods: []string{"GET"}, Headers: pairs{"X-A": "1"}, Query: pairs{"v": "2"}, Cookies: pairs{"c": "3"},
				Rules: lb.Rules{Rewrite: lb.Rewrite{Path: "/users/$1", Host: "inner"}},
			},
			ruled("/add", lb.Rules{AddRequestHeaders: pairs{"X-A": "1"}, AddResponseHeaders: pairs{"X-B": "2"}}),
			ruled("/api", lb.Rules{RateLimit: &lb.RateLimit{Requests: 9, Per: time.Minute, Header: "X-Key"}, CORS: &cors}),
			ruled("/basic", lb.Rules{BasicAuth: &lb.BasicAuth{Users: users, Realm: "Blog"}}),
			ruled("/deny", lb.Rules{Deny: []string{"127.0.0.0/8"}, MaxBody: 1024}),
			ruled("/fixed", lb.Rules{Respond: &lb.Respond{Status: 410, Body: "gone", ContentType: "text/html"}}),
			ruled("/old", lb.Rules{Redirect: &redirect}),
			ruled("/sso", lb.Rules{ForwardAuth: &verifier}),
		},
	}}
}

// SecondFormatEvents are the ones that those samples have had.
func SecondFormatEvents() []lb.Event {
	return []lb.Event{
		{Type: lb.SetShift, Service: "shop", Shift: &lb.Shift{To: []lb.Share{{Service: "blog", Weight: 10}}}},
		{Type: lb.SetMaintenance, Service: "shop", Maintenance: &lb.Maintenance{Page: "later", Except: []string{"10.0.0.0/8"}}},
	}
}

// AssertSecondFormat checks that some services are those of [SecondFormat]. The order of their routes has no meaning.
func AssertSecondFormat(t testing.TB, got []lb.Service) {
	t.Helper()
	want := SecondFormat()
	require.Len(t, got, 1)
	assert.ElementsMatch(t, want[0].Routes, got[0].Routes)
	want[0].Routes, got[0].Routes = nil, nil
	assert.Equal(t, want, got)
}

// ThirdFormat returns the services that the stored samples of format 3 have, of the owner "team". It must never change.
func ThirdFormat() []lb.Service {
	at := []lb.Endpoint{{ID: "a", Address: "127.0.0.1:1", Weight: 7}}
	limits := lb.Rules{MaxConnections: 20, Unlimited: []string{"10.0.0.0/8"}, ServerNames: []string{"**.blog.test"}}
	sticky := lb.Sticky{Cookie: "blog", Path: "/app", Domain: "blog.test", MaxAge: time.Hour, SameSite: lb.SameSiteLax}
	route := lb.Route{Host: "blog.test", Timeouts: lb.RouteTimeouts{Response: time.Hour}}
	route.Use = []string{"office"}
	check := lb.Health{Type: lb.HealthPostgres, Role: lb.Primary, User: "check", Database: "shop"}
	return []lb.Service{
		{
			Name:          "blog",
			Rules:         limits,
			Eject:         new(false),
			RetryTimeouts: true,
			Sticky:        sticky,
			Routes:        []lb.Route{route},
			Endpoints:     at,
		},
		{Name: "cache", Protocol: lb.TCP, Health: lb.Health{Type: lb.HealthRedis, Password: "secret"}, Endpoints: at},
		{Name: "db", Protocol: lb.TCP, Health: check, Endpoints: at},
		{Name: "rpc", Protocol: lb.GRPC, Health: lb.Health{Type: lb.HealthGRPC, Service: "shop.Cart"}, Endpoints: at},
	}
}

// ThirdFormatReleases returns the earlier releases that those samples have.
func ThirdFormatReleases() replica.Releases {
	replaced := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	return replica.Releases{Service: "blog", Untried: []string{"a"}, Past: []replica.Release{
		{Replaced: replaced, Owner: "api", Endpoints: []lb.Endpoint{{ID: "v1", Address: "127.0.0.1:2", Weight: 7}}},
		{Replaced: replaced, Container: map[string]json.RawMessage{"image": []byte(`"blog:1"`)}},
	}}
}

// ThirdFormatEvents are the ones that those samples have had.
func ThirdFormatEvents() []lb.Event {
	events := SecondFormatEvents()
	events[0].Caller, events[1].Caller = "ada", "bob"
	return events
}

// AssertThirdFormat checks that a Controller has all of the above.
func AssertThirdFormat(t testing.TB, c *lb.Controller) {
	t.Helper()
	assert.Equal(t, ThirdFormat(), c.Owner("team").Services())
	assert.Equal(t, ThirdFormatReleases(), lb.StoreOf(c).View().Releases("blog"))
	o := c.Status().Overrides
	require.Len(t, o, 1)
	assert.Equal(t, []string{"ada", "bob"}, []string{o[0].ShiftSet.By, o[0].MaintenanceSet.By})
}
