package testbed

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
