package lifecycle_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestABadServiceIsRejectedAloneAndRecovers(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(*lb.Service){
		"unknown keyword 'no-such-keyword'": func(s *lb.Service) { s.Snippet = "no-such-keyword" },
		"nobody":                            func(s *lb.Service) { s.Snippet = "use-server nobody if TRUE" },
		"opens a backend section":           func(s *lb.Service) { s.Snippet = "backend blog" },
		"control character":                 func(s *lb.Service) { s.RequestHeaders = map[string]string{"A": "b\n  http-request deny"} },
		`host "shop test" contains ' '`:     func(s *lb.Service) { s.Routes = []lb.Route{{Host: "shop test"}} },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			good := testbed.Site(t, "shop", lb.Route{Host: "shop.test"})
			blog := testbed.Site(t, "blog", lb.Route{Host: "blog.test"})
			b := testbed.Serve(t, good)
			bad := good
			fresh := testbed.Site(t, "fresh", lb.Route{Host: "fresh.test"})
			bad.Endpoints = []lb.Endpoint{testbed.StartApp(t, "shop-2").Endpoint()}
			spoil(&bad)
			spoil(&fresh)
			b.Config.Services = []lb.Service{bad, blog, fresh}
			_, _ = b.ConfigureContext(t.Context(), b.Config)

			for range 2 {
				testbed.Eventually(t, "the rest is applied", func() bool {
					return b.Who("blog.test", "/") == "blog" && len(b.Problems(lb.ProblemRejected)) == 2
				})
				assert.Equal(t, "shop-2", b.Who("shop.test", "/"), "the last good version, with its new endpoints")
				assert.Equal(t, "404", b.Who("fresh.test", "/"))
				problems := b.Problems(lb.ProblemRejected)
				require.Len(t, problems, 2)
				assert.Equal(t, "shop", problems[1].Subject)
				assert.Contains(t, problems[1].Message, reason)
				assert.Empty(t, b.Problems(lb.ProblemReloadFailed))
				b.Stop() // and the same after a cold start
				b = testbed.Run(t, b.Config)
			}

			b.Config.Services = []lb.Service{good, blog, testbed.Site(t, "fresh", lb.Route{Host: "fresh.test"})}
			b.Live(b.ConfigureContext(t.Context(), b.Config))
			assert.Equal(t, "fresh", b.Who("fresh.test", "/"))
			assert.Empty(t, b.Status().Problems)
		})
	}
}

func TestCulpritsAmongAThousandServicesAreFoundInFewChecks(t *testing.T) {
	t.Parallel()
	log := filepath.Join(testbed.Dir(t), "checks")
	services := make([]lb.Service, 1000)
	for i := range services {
		services[i] = lb.Service{Name: fmt.Sprint("s", i), Routes: []lb.Route{{Host: fmt.Sprint("s", i)}}, Snippet: "http-request return status 204"}
	}
	services[123].Snippet = "no-such-keyword"
	services[777].Snippet = "use-server nobody if TRUE" // HAProxy cites no line for this one
	b := testbed.Run(t, lb.Config{Services: services, HAProxy: lb.HAProxy{Binary: testbed.WrapHAProxy(t, `echo "$1" >>`+log)}})

	assert.Less(t, strings.Count(testbed.Read(t, log), "-c"), 20)
	var rejected []string
	for _, p := range b.Problems(lb.ProblemRejected) {
		rejected = append(rejected, p.Subject)
	}
	assert.Equal(t, []string{"s123", "s777"}, rejected)
	assert.Equal(t, "204", b.Who("s776", "/"))
}

func TestARefusedServiceRecoversWhenWhatItLackedAppears(t *testing.T) {
	t.Parallel()
	list := filepath.Join(testbed.Dir(t), "blocked")
	service := testbed.Site(t, "shop", lb.Route{})
	service.Snippet = "http-request deny if { src -f " + list + " }"
	b := testbed.Serve(t, service)
	assert.Equal(t, "404", b.Who("", "/"), "it is not served without its access rule")
	testbed.Write(t, list, "10.0.0.1\n")
	b.AwaitAnswering("shop")
	assert.Empty(t, b.Status().Problems)
}

func TestABadListenerOrGlobalSnippetKeepsTheLastGoodOnes(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Snippets: lb.Snippets{Global: "description good"}})
	good := b.Config
	for i, spoil := range []func(*lb.Config){
		func(c *lb.Config) { c.Snippets.Global = "no-such-keyword" },
		func(c *lb.Config) { c.Snippets.Defaults = "no-such-keyword" },
		func(c *lb.Config) { c.Listeners[0].Snippet = "no-such-keyword" },
	} {
		config := good
		name := fmt.Sprint("s", i)
		config.Listeners = slices.Clone(good.Listeners)
		config.Services = []lb.Service{testbed.Site(t, name, lb.Route{})}
		spoil(&config)
		revision, err := b.ConfigureContext(t.Context(), config)
		require.NoError(t, err)
		require.ErrorContains(t, b.Wait(testbed.Context(t), revision), "no-such-keyword")
		for range 2 {
			b.AwaitAnswering(name)
			assert.Contains(t, b.Ask("show info"), "good")
			assert.Contains(t, b.AwaitProblem(lb.ProblemReloadFailed).Message, "no-such-keyword")
			assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "no-such-keyword")
			b.Stop() // and the same after a cold start
			b = testbed.Run(t, config)
		}
	}
	b.Live(b.ConfigureContext(t.Context(), good))
	assert.Empty(t, b.Status().Problems)
}

func TestRenamingAListenerDropsNoRouteWhicheverHalfIsRefused(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*lb.Config, *testbed.App){
		"neither": func(*lb.Config, *testbed.App) {},
		"the listeners": func(c *lb.Config, a *testbed.App) {
			c.Listeners = append(c.Listeners, lb.Listener{Name: "taken", Bind: a.Address})
		},
		"the service": func(c *lb.Config, _ *testbed.App) { c.Services[0].Snippet = "no-such-keyword" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _ := testbed.TwoApps(t)
			on := func(listener string) []lb.Service {
				service := testbed.Shop(a)
				service.Routes = []lb.Route{{Listener: listener}, {Listener: listener, Path: "/admin", Rules: lb.Rules{Allow: []string{"10.0.0.1"}}}}
				return []lb.Service{service}
			}
			b := testbed.Serve(t, on("web")...)
			worker := b.Worker()
			config := b.Config
			config.Listeners = []lb.Listener{{Name: "renamed", Bind: b.Address}}
			config.Services = on("renamed")
			spoil(&config, a)
			revision, err := b.ConfigureContext(t.Context(), config)
			require.NoError(t, err)
			testbed.Eventually(t, "it is loaded or refused", func() bool {
				require.Equal(t, "a", b.Who("", "/"), "while the change is on its way")
				return b.Worker() != worker || len(b.Status().Problems) > 0
			})
			assert.Equal(t, name == "neither", b.Wait(testbed.Context(t), revision) == nil)
			b.ForceReload("a")
			assert.Equal(t, []string{"a", "403"}, []string{b.Who("", "/"), b.Who("", "/admin")})
		})
	}
}
