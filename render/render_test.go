package render_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lbctl/lbctl/internal/input/config"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func server(name string, port uint16) render.Server {
	return render.Server{Name: name, Address: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port), Weight: 100}
}

func sample() render.Config {
	down, draining, stopped := server("b", 9002), server("c", 9003), server("d", 9004)
	down.Down = true
	draining.Admin = render.Drain
	stopped.Admin = render.Maint
	return render.Config{
		Global: render.Global{Dir: "/run/lbctl"},
		Frontends: []render.Frontend{
			{Name: "raw", Bind: netip.MustParseAddrPort("[::1]:5432"), Mode: render.TCP, Routes: map[string]string{"/": "db"}},
			{Name: "web", Bind: netip.MustParseAddrPort("127.0.0.1:8080"), Mode: render.HTTP, Routes: map[string]string{
				render.Match{Host: "shop.example.com", Path: "/api"}.Key():        "shop",
				render.Match{Host: "*.example.com", Path: "/", Exact: true}.Key(): "shop",
			}},
		},
		Backends: []render.Backend{
			{Name: "db", Pool: render.Pool{Mode: render.TCP, Balance: "leastconn"}, Servers: []render.Server{server("a", 5433)}},
			{Name: "shop", Servers: []render.Server{server("a", 9001), down, draining, stopped}, Pool: render.Pool{
				Mode:    render.HTTP,
				Check:   &render.Check{Path: "/healthz?it's=$HOME", Interval: 1500 * time.Millisecond, Rise: 1, Fall: 2},
				Cookie:  &render.Cookie{Name: "shop", Key: "s3cret"},
				Snippet: "http-response set-header X-Shop yes\r\n",
			}},
		},
	}
}

func text(t *testing.T, c render.Config) string {
	files, err := render.Render(c)
	require.NoError(t, err)
	all := string(files.Config)
	for _, f := range files.Support {
		all += fmt.Sprintf("\n-- %s --\n%s", f.Name, f.Data)
	}
	return all
}

// TestGoldenFiles renders each config in testdata as lbctl does. The script and the spares are left out, for their length.
func TestGoldenFiles(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.yaml")
	require.NotEmpty(t, paths)
	for _, path := range paths {
		files := renderFile(t, path)
		text, _, _ := strings.Cut(string(files.Config), worker.ProfilesMark)
		for _, f := range files.Support {
			if strings.HasSuffix(f.Name, ".map") && len(f.Data) > 0 && f.Name != worker.BackendMap {
				text += fmt.Sprintf("\n-- %s --\n%s", f.Name, f.Data)
			}
		}
		golden := strings.TrimSuffix(path, "yaml") + "golden"
		if *update {
			testbed.Write(t, golden, text)
		}
		assert.Equal(t, testbed.Read(t, golden), text)
	}
}

func renderFile(t *testing.T, path string) render.Files {
	file, err := config.Load(path)
	require.NoError(t, err)
	files, err := lb.Render(file.Config)
	require.NoError(t, err)
	return files
}

func TestASmallSiteHasFewRuleLines(t *testing.T) {
	text, _, _ := strings.Cut(string(renderFile(t, "testdata/small.yaml").Config), worker.ProfilesMark)
	lines := regexp.MustCompile(`(?m)^  (http-request|http-after-response|http-response|tcp-request|use_backend) .*`).FindAllString(text, -1)
	assert.LessOrEqual(t, len(lines), 60)
	assert.Greater(t, len(lines), 20)
	for line := range strings.Lines(text) {
		assert.LessOrEqual(t, len(line), 220, line)
	}
}

func TestHAProxyAcceptsTheFilesInAFolderWithASpace(t *testing.T) {
	c := sample()
	c.Global.Dir = testbed.Dir(t) + "/a b#c"
	require.NoError(t, os.Mkdir(c.Global.Dir, 0o750))
	files, err := render.Render(c)
	require.NoError(t, err)
	require.NoError(t, haproxy.NewProcess(haproxy.Files{Dir: c.Global.Dir, Binary: testbed.HAProxy(t)}).Check(t.Context(), files))
}

func TestOrderDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		c := sample()
		servers := c.Backends[1].Servers
		random.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
		slices.Reverse(c.Backends)
		slices.Reverse(c.Frontends)
		before := slices.Clone(servers)

		assert.Equal(t, text(t, sample()), text(t, c))
		plan, err := render.Diff(sample(), c)
		require.NoError(t, err)
		assert.True(t, plan.Empty())
		assert.Equal(t, before, servers, "the argument is left alone")
	}
}

func TestARendererGivesWhatRenderDoes(t *testing.T) {
	var renderer render.Renderer
	for _, edit := range []func(*render.Config){
		func(*render.Config) {},
		func(c *render.Config) { c.Backends[1].Servers[0].Down = true },
		func(c *render.Config) { c.Backends[1].Pool.Check.Rise = 5 },
		func(c *render.Config) { c.Backends = c.Backends[:1] },
	} {
		c := sample()
		edit(&c)
		want, err := render.Render(c)
		require.NoError(t, err)
		got, err := renderer.Render(c)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

// identity returns what tells a worker's config from another: its stamp, and its backends' fingerprints.
func identity(c render.Config) string {
	files, _ := render.Render(c)
	i := slices.IndexFunc(files.Support, func(f render.File) bool { return f.Name == worker.BackendMap })
	return files.Stamp + string(files.Support[i].Data)
}

func TestDiff(t *testing.T) {
	const maps = " map /run/lbctl/maps/web.map "
	for name, tc := range map[string]struct {
		edit     func(c *render.Config, db, shop *render.Backend)
		commands []string
		reload   string
	}{
		"health alone is nothing": {edit: func(_ *render.Config, _, shop *render.Backend) { shop.Servers[0].Down = true }},
		"weight": {
			edit:     func(_ *render.Config, db, _ *render.Backend) { db.Servers[0].Weight = 0 },
			commands: []string{"set server db/a weight 0"},
		},
		"a swap adds before it removes": {
			edit: func(_ *render.Config, db, _ *render.Backend) { db.Servers[0].Name = "z" },
			commands: []string{
				"add server db/z 127.0.0.1:5433 weight 100", "set server db/z state ready", "set server db/a state maint", "del server db/a",
			},
		},
		"a new generation must pass its check": {
			edit: func(_ *render.Config, _, shop *render.Backend) { shop.Servers[0].Generation++ },
			commands: []string{
				"set server shop/a state maint", "del server shop/a",
				"add server shop/a 127.0.0.1:9001 weight 100 check inter 1500ms rise 1 fall 2 pool-max-conn -1 pool-purge-delay 5s",
				"enable health shop/a", "enable dynamic-cookie backend shop",
				"set server shop/a state drain", "set server shop/a health down", "set server shop/a state ready",
			},
		},
		"routes": {
			edit: func(c *render.Config, _, _ *render.Backend) {
				c.Frontends[1].Routes = map[string]string{"shop.example.com/api/": "db", `/a;b\/`: "shop"}
			},
			commands: []string{"add" + maps + `/a\;b\\/ shop`, "set" + maps + "shop.example.com/api/ db", "del" + maps + "*.example.com//?"},
		},
		"a drain goes out before a reload, and a route does not": {
			edit: func(c *render.Config, db, _ *render.Backend) {
				db.Servers[0].Admin = render.Maint
				c.Backends = append(c.Backends, render.Backend{Name: "blog", Pool: render.Pool{Mode: render.HTTP}})
				c.Frontends[1].Routes["/"] = "blog"
			},
			commands: []string{"set server db/a state maint"}, reload: "backend blog is new",
		},
		"settings": {
			edit:   func(_ *render.Config, _, shop *render.Backend) { shop.Pool.Check.Fall, shop.Pool.Snippet = 9, "" },
			reload: "backend shop changed: health, snippet",
		},
		"a frontend": {
			edit:   func(c *render.Config, _, _ *render.Backend) { c.Frontends = c.Frontends[1:] },
			reload: "frontend raw was removed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := sample()
			tc.edit(&c, &c.Backends[0], &c.Backends[1])
			plan, err := render.Diff(sample(), c)
			require.NoError(t, err)
			var lines []string
			for _, command := range plan.Commands {
				lines = append(lines, command.Line)
			}
			assert.Equal(t, tc.commands, lines)
			assert.Equal(t, tc.reload, strings.Join(plan.Reload, "; "))

			assert.Equal(t, tc.reload == "", identity(sample()) == identity(c), "a worker's identity changes just when a reload is needed")
		})
	}
}

func TestUnifiedShowsTheChangeAndNoSecret(t *testing.T) {
	c := sample()
	c.Backends[1].Servers[0].Weight = 7
	c.Backends[1].Pool.Cookie.Key = "an0ther"
	c.Frontends[1].Routes["/"] = "shop"
	plan, err := render.Diff(sample(), c)
	require.NoError(t, err)
	diff, err := plan.Unified()
	require.NoError(t, err)
	assert.Contains(t, diff, "--- a/haproxy.cfg\n+++ b/haproxy.cfg\n")
	assert.Contains(t, diff, "\n+  server a 127.0.0.1:9001 weight 7 ")
	assert.Contains(t, diff, "\n+/ shop\n")
	assert.NotRegexp(t, "s3cret|an0ther", diff)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for want, edit := range map[string]func(*render.Config){
		`server name "a\nb"`:      func(c *render.Config) { c.Backends[0].Servers[0].Name = "a\nb" },
		`backend name "a#b"`:      func(c *render.Config) { c.Backends[0].Name = "a#b" },
		"weight 999":              func(c *render.Config) { c.Backends[0].Servers[0].Weight = 999 },
		"not an IP address":       func(c *render.Config) { c.Backends[0].Servers[0].Address = netip.AddrPort{} },
		`two servers are named`:   func(c *render.Config) { c.Backends[1].Servers[1].Name = "a" },
		`health path "/a b"`:      func(c *render.Config) { c.Backends[1].Pool.Check.Path = "/a b" },
		`route key "/ x"`:         func(c *render.Config) { c.Frontends[0].Routes["/ x"] = "db" },
		`route target "db; help"`: func(c *render.Config) { c.Frontends[0].Routes["/"] = "db; help" },
	} {
		c := sample()
		edit(&c)
		_, err := render.Render(c)
		require.ErrorContains(t, err, want)
		_, err = render.Diff(sample(), c)
		require.ErrorContains(t, err, want)
	}
}
