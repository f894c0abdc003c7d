package testbed

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/lb"
)

// SomeApps starts an App for each name.
func SomeApps(t *testing.T, names ...string) (apps []*App) {
	for _, name := range names {
		apps = append(apps, StartApp(t, name))
	}
	return apps
}

// CheckedShop is [Shop] with a quick HTTP health check.
func CheckedShop(apps ...*App) lb.Service {
	service := Shop(apps...)
	service.Health = lb.Health{Path: "/healthz", Interval: 50 * time.Millisecond, Timeout: Patience}
	return service
}

// Event returns an event for an endpoint of the service "shop".
func Event(kind lb.EventType, id string) lb.Event {
	return lb.Event{Type: kind, Service: "shop", ID: id}
}

// Add returns the event that adds an App to the service "shop".
func Add(app *App) lb.Event {
	return lb.Event{Type: lb.Add, Service: "shop", ID: app.Name, Address: app.Address}
}

// InShop selects an endpoint of the service "shop".
func InShop(id string) lb.Selector { return lb.Selector{Service: "shop", ID: id} }

// TwoApps starts the Apps "a" and "b".
func TwoApps(t *testing.T) (a, b *App) {
	return StartApp(t, "a"), StartApp(t, "b")
}

// Pairs is short for the type of headers and conditions.
type Pairs = map[string]string

// NobodyAllowed is an allow-list that no test's client is on.
var NobodyAllowed = lb.Rules{Allow: []string{"192.0.2.1"}}

// Hosted returns a service with the default health check, and a route for NAME.test.
func Hosted(name string, endpoints ...lb.Endpoint) lb.Service {
	return lb.Service{Name: name, Routes: []lb.Route{{Host: name + ".test"}}, Endpoints: endpoints}
}

// PlacedShop returns a Balancer that has been given "shop" with no reload.
func PlacedShop(t *testing.T, config lb.Config, apps ...*App) *Balancer {
	b := Run(t, config)
	service := Shop(apps...)
	service.Health = lb.Health{}
	b.Put("team", service)
	for _, app := range apps {
		b.Await(lb.Serving, "shop/"+app.Name)
	}
	require.Zero(t, b.Status().HAProxy.Reloads)
	return b
}

// Site returns a service with one App of the same name.
func Site(t *testing.T, name string, routes ...lb.Route) lb.Service {
	endpoints := []lb.Endpoint{StartApp(t, name).Endpoint()}
	return lb.Service{Name: name, Routes: routes, Health: lb.Health{Type: lb.HealthNone}, Endpoints: endpoints}
}

// Awkward has every character that means something to a config, a format, a regular expression or a socket.
const Awkward = `it's "a" #1 %[src] 100% ${HOME} $PATH \x41 \1 ; } if TRUE`
