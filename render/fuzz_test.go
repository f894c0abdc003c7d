package render_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/render"
)

// places puts text into each field that users fill, snippets aside.
var places = []func(c *render.Config, p *render.Pool, text string){
	func(c *render.Config, _ *render.Pool, s string) { c.Global.Dir = "/" + s },
	func(c *render.Config, _ *render.Pool, s string) { c.Global.AccessLog = "/" + s },
	func(c *render.Config, _ *render.Pool, s string) { c.Global.RequestID = "x" + s },
	func(c *render.Config, _ *render.Pool, s string) {
		c.Global.Base = &worker.BaseConfig{Chroot: "/" + s, User: "u" + s}
	},
	func(c *render.Config, _ *render.Pool, s string) { c.Frontends[1].Name = "web" + s },
	func(c *render.Config, _ *render.Pool, s string) {
		c.Frontends[1].ErrorPages = map[int]string{404: "x" + s}
	},
	func(c *render.Config, _ *render.Pool, s string) {
		c.Frontends[1].Routes[render.Match{Host: "z" + s}.Key()] = "shop"
	},
	func(c *render.Config, _ *render.Pool, s string) {
		c.Frontends[1].Routes[render.Match{Path: "/z" + s}.Key()] = "shop"
	},
	func(c *render.Config, _ *render.Pool, s string) { c.Frontends[1].Routes["/"] = "z" + s },
	func(c *render.Config, _ *render.Pool, s string) { c.Backends[1].Name = "z" + s },
	func(c *render.Config, _ *render.Pool, s string) { c.Backends[1].Servers[3].Name = "z" + s },
	func(_ *render.Config, p *render.Pool, s string) { p.Check.Path = "/" + s },
	func(_ *render.Config, p *render.Pool, s string) { p.Check.Method, p.Check.Host = "X"+s, "x"+s },
	func(_ *render.Config, p *render.Pool, s string) { p.Check.Body = "x" + s },
	func(_ *render.Config, p *render.Pool, s string) { p.Check.Body, p.Check.Status = "x", s },
	func(_ *render.Config, p *render.Pool, s string) { p.Cookie.Name = "x" + s },
	func(_ *render.Config, p *render.Pool, s string) { p.Cookie.Key = s },
	func(_ *render.Config, p *render.Pool, s string) { p.Balance, p.HashHeader = "header", "x"+s },
	func(_ *render.Config, p *render.Pool, s string) {
		p.ServerTLS = &render.ServerTLS{Name: "x" + s, CAFile: "/" + s}
	},
	func(_ *render.Config, p *render.Pool, s string) {
		p.ErrorPages = []render.Pages{{Tag: "x" + s, ByStatus: map[int]string{503: "x"}}}
	},
	func(_ *render.Config, p *render.Pool, s string) {
		p.ErrorPages = []render.Pages{{Tag: "t", ByStatus: map[int]string{503: "x" + s}}}
	},
}

// routePlaces puts text into each field of a route and its rules.
var routePlaces = []func(r *lb.Route, text string){
	func(r *lb.Route, s string) { r.Host = "z" + s },
	func(r *lb.Route, s string) { r.Path, r.StripPrefix = "/z"+s, true },
	func(r *lb.Route, s string) { r.Path, r.Match = "/z"+regexp.QuoteMeta(s), lb.Regex },
	func(r *lb.Route, s string) { r.Methods = []string{"X" + s} },
	func(r *lb.Route, s string) { r.Headers = map[string]string{"x" + s: "x"} },
	func(r *lb.Route, s string) { r.Headers = map[string]string{"x": "x" + s} },
	func(r *lb.Route, s string) { r.Query = map[string]string{"x" + s: "x" + s} },
	func(r *lb.Route, s string) { r.Cookies = map[string]string{"x": "x" + s} },
	func(r *lb.Route, s string) { r.RequestHeaders = map[string]string{"x" + s: "x"} },
	func(r *lb.Route, s string) { r.ResponseHeaders = map[string]string{"x": "x" + s} },
	func(r *lb.Route, s string) { r.AddRequestHeaders = map[string]string{"x": "x" + s} },
	func(r *lb.Route, s string) { r.RateLimit = &lb.RateLimit{Requests: 1, Header: "x" + s} },
	func(r *lb.Route, s string) {
		r.BasicAuth = &lb.BasicAuth{Users: []string{"x" + s + testbed.SHA256User[4:]}}
	},
	func(r *lb.Route, s string) {
		r.BasicAuth = &lb.BasicAuth{Users: []string{testbed.SHAUser}, Realm: "x" + s}
	},
	func(r *lb.Route, s string) { r.ForwardAuth = &lb.ForwardAuth{Service: "x" + s} },
	func(r *lb.Route, s string) {
		r.ForwardAuth = &lb.ForwardAuth{Service: "x", Path: "/" + s, SignIn: "https://x/" + s}
	},
	func(r *lb.Route, s string) {
		r.ForwardAuth = &lb.ForwardAuth{Service: "x", CopyHeaders: []string{"x" + s}}
	},
	func(r *lb.Route, s string) { r.CORS = &lb.CORS{Origins: []string{"https://x" + s}} },
	func(r *lb.Route, s string) { r.CORS = &lb.CORS{Origins: []string{"*"}, Headers: []string{"x" + s}} },
	func(r *lb.Route, s string) { r.Redirect = &lb.Redirect{Host: "x" + s, Path: "/x" + s} },
	func(r *lb.Route, s string) { r.Rewrite = lb.Rewrite{Prefix: "/x" + s} },
	func(r *lb.Route, s string) { r.Rewrite = lb.Rewrite{Path: "/x" + s, Host: "x" + s} },
	func(r *lb.Route, s string) { r.Respond = &lb.Respond{Body: "x" + s, ContentType: "x" + s} },
}

// words splits a line as HAProxy's config parser does, and fails on what would not stay text.
func words(t *testing.T, line string) (list []string) {
	var word []byte
	var quote byte
	for i, open := 0, false; i <= len(line); i++ {
		switch {
		case i == len(line) || quote == 0 && (line[i] == ' ' || line[i] == '\t'):
			if open {
				list = append(list, string(word))
			}
			word = nil
			open = false
			continue
		case line[i] == '\\' && quote != '\'':
			i++
			require.Less(t, i, len(line), line)
			require.Contains(t, `\'"$nrtx`, line[i:i+1], line)
			word = append(word, line[i])
		case line[i] == quote:
			quote = 0
		case quote == 0 && (line[i] == '\'' || line[i] == '"'):
			quote = line[i]
		default:
			if line[i] == '#' && quote == 0 || line[i] == '$' && quote == '"' || line[i] < ' ' {
				t.Fatalf("%q is not text in %q", line[i], line)
			}
			word = append(word, line[i])
		}
		open = true
	}
	require.Zero(t, quote, line)
	return list
}

// shape returns the number of words on each line of the files and in each command, or nil if the text was refused.
func shape(t *testing.T, place int, text string) (counts []int) {
	if place >= len(places) {
		route := lb.Route{Host: "shop.test", Path: "/z"}
		routePlaces[place-len(places)](&route, text)
		services := []lb.Service{{Name: "shop", Routes: []lb.Route{route}}, {Name: "x"}, {Name: "x200"}}
		files, err := lb.Render(lb.Config{StateDir: "/run/lbctl", Listeners: []lb.Listener{{Name: "web", Bind: "80"}}, Services: services})
		if err != nil {
			return nil
		}
		return shapeOfFiles(t, files)
	}

	c := sample()
	places[place](&c, &c.Backends[1].Pool, text)
	files, err := render.Render(c)
	if err != nil {
		return nil
	}
	counts = shapeOfFiles(t, files)
	from := sample()
	from.Global = c.Global
	plan, err := render.Diff(from, c)
	require.NoError(t, err)
	for _, command := range plan.Commands {
		bare := strings.NewReplacer(`\\`, "", `\ `, "", `\;`, "").Replace(command.Line)
		require.False(t, strings.ContainsAny(bare, ";\n\r\\") || strings.HasSuffix(bare, "<<"), command.Line)
		counts = append(counts, len(strings.Fields(bare)))
	}
	return counts
}

func shapeOfFiles(t *testing.T, files render.Files) (counts []int) {
	for line := range strings.SplitSeq(string(files.Config), "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "#") || line == `  .if "${LBCTL_SCRIPT-0}"` || line == `  server "$HAPROXY_LOCALPEER"` {
			continue
		}
		list := words(t, line)
		counts = append(counts, len(list))
		if len(list) > 3 && strings.HasPrefix(list[1], "set-var-fmt(txn.lbctl_page_") {
			require.NotContains(t, strings.ReplaceAll(list[2], "%%", ""), "%", "a format is evaluated: %s", line)
		}
	}
	for _, f := range files.Support {
		text := "\n" + string(f.Data)
		if strings.HasSuffix(f.Name, ".map") {
			require.NotRegexp(t, `\n#|<<\n`, text, f.Name)
		}
		counts = append(counts, len(strings.Fields(text)), strings.Count(text, "\n"))
	}
	return counts
}

// FuzzTextStaysText holds that any text is refused, or leaves every line with as many words as plain text does.
func FuzzTextStaysText(f *testing.F) {
	random := rand.New(rand.NewPCG(13, 14))
	pieces := []string{"'", `"`, "#", "%", "%[src]", "$", "${A}", ";", " ", "\n", "\r", "\t", `\`, "\x00", "<<", ",", ")", "a", "/", "é", "-"}
	for i := range 1000 {
		var text string
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		f.Add(uint(i), text)
	}
	plain := make([][]int, len(places)+len(routePlaces))
	f.Fuzz(func(t *testing.T, n uint, text string) {
		place := int(n % uint(len(plain)))
		if plain[place] == nil {
			plain[place] = shape(t, place, "200")
			require.NotNil(t, plain[place])
		}
		if got := shape(t, place, text); got != nil {
			require.Equal(t, plain[place], got, "place %d, text %q", place, text)
		}
	})
}
