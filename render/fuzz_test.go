package render_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/worker"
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
	func(_ *render.Config, p *render.Pool, s string) { p.Rules = []render.Rules{{StripPrefix: "/x" + s}} },
	func(_ *render.Config, p *render.Pool, s string) {
		p.Rules = []render.Rules{{Tag: "x" + s, RedirectHTTPS: true}}
	},
	func(_ *render.Config, p *render.Pool, s string) {
		p.Rules = []render.Rules{{RequestHeaders: map[string]string{"x" + s: "x"}}}
	},
	func(_ *render.Config, p *render.Pool, s string) {
		p.Rules = []render.Rules{{ResponseHeaders: map[string]string{"x": "x" + s}}}
	},
	func(_ *render.Config, p *render.Pool, s string) {
		p.Rules = []render.Rules{{Tag: "t", ErrorPages: map[int]string{503: "x" + s}}}
	},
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
	c := sample()
	places[place](&c, &c.Backends[1].Pool, text)
	files, err := render.Render(c)
	if err != nil {
		return nil
	}
	for line := range strings.SplitSeq(string(files.Config), "\n") {
		if !strings.HasPrefix(line, "#") {
			list := words(t, line)
			counts = append(counts, len(list))
			if len(list) > 3 && (list[1] == "set-header" && list[2] == "x" || strings.HasPrefix(list[1], "set-var-fmt")) {
				require.NotContains(t, strings.ReplaceAll(list[len(list)-1]+list[2]+list[3], "%%", ""), "%", "a format is evaluated: %s", line)
			}
		}
	}
	for _, f := range files.Support {
		counts = append(counts, len(strings.Fields(string(f.Data))), strings.Count(string(f.Data), "\n"), strings.Count(string(f.Data), "#"))
	}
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

// FuzzTextStaysText holds that any text is refused, or leaves every line with as many words as plain text does.
func FuzzTextStaysText(f *testing.F) {
	random := rand.New(rand.NewPCG(13, 14))
	pieces := []string{"'", `"`, "#", "%", "%[src]", "$", "${A}", ";", " ", "\n", "\r", "\t", `\`, "\x00", "<<", ",", ")", "a", "/", "é", "-"}
	for i := range 700 {
		var text string
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		f.Add(uint(i), text)
	}
	plain := make([][]int, len(places))
	f.Fuzz(func(t *testing.T, n uint, text string) {
		place := int(n % uint(len(places)))
		if plain[place] == nil {
			plain[place] = shape(t, place, "200")
			require.NotNil(t, plain[place])
		}
		if got := shape(t, place, text); got != nil {
			require.Equal(t, plain[place], got, "place %d, text %q", place, text)
		}
	})
}
