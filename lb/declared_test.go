package lb

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// leaves yields the path to each field of a struct that is not a struct itself.
func leaves(t reflect.Type, prefix string) (paths []string) {
	for f := range t.Fields() {
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			paths = append(paths, leaves(inner, prefix+f.Name+".")...)
		} else if f.IsExported() {
			paths = append(paths, prefix+f.Name)
		}
	}
	return paths
}

// samples has a valid value, other than the default, for each setting and rule that a 1 or a true will not do for.
var samples = map[string]any{
	"Rules.Allow":                   []string{"127.0.0.7"},
	"Rules.Use":                     []string{"office"},
	"Rules.RequestHeaders":          map[string]string{"X-A": "1"},
	"Rules.ResponseHeaders":         map[string]string{"X-A": "1"},
	"Rules.ErrorPages":              map[int]string{503: "sorry"},
	"Rules.Deny":                    []string{"127.0.0.7"},
	"Rules.AddRequestHeaders":       map[string]string{"X-A": "1"},
	"Rules.AddResponseHeaders":      map[string]string{"X-A": "1"},
	"Rules.BasicAuth.Users":         []string{"b" + sampleHash},
	"Rules.ForwardAuth.Path":        "/other",
	"Rules.ForwardAuth.URL":         "http://127.0.0.1:2",
	"Rules.ForwardAuth.CopyHeaders": []string{"X-A"},
	"Rules.RateLimit.Per":           time.Minute,
	"Rules.CORS.Origins":            []string{"http://b"},
	"Rules.CORS.Methods":            []string{"PUT"},
	"Rules.CORS.Headers":            []string{"X-A"},
	"Rules.CORS.ExposeHeaders":      []string{"X-A"},
	"Rules.Redirect.Scheme":         "https",
	"Rules.Redirect.Path":           "/other",
	"Rules.Redirect.Prefix":         "/other",
	"Rules.Redirect.Status":         301,
	"Rules.Respond.Status":          410,
	"Rules.Rewrite.Path":            "/other",
	"Rules.Rewrite.Prefix":          "/other",
	"Rules.Unlimited":               []string{"127.0.0.7"},
	"Rules.ServerNames":             []string{"shop.test"},
	"Sticky.Path":                   "/shop",
	"Sticky.MaxAge":                 time.Hour,
	"Sticky.SameSite":               SameSiteLax,
	"Protocol":                      HTTP2,
	"Balance":                       HashHeader,
	"Replay":                        ReplayAll,
	"Health.Type":                   HealthNone,
	"Health.Path":                   "/up",
	"Health.Status":                 "204",
	"Health.Role":                   Primary,
	"Health.Rise":                   2,
	"Timeouts.Unserved":             new(time.Second),
	"Rules.ErrorPageFiles":          map[int]string{503: "page.html"},
	"Retries":                       new(1),
	"RetryOn":                       []int{503},
	"Rules.ForwardAuth.SignIn":      "https://{host}/in",
}

const sampleHash = ":{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="

// withLeast gives a service the least that is valid of the rule that a path leads into, if that is optional.
func withLeast(s Service, path string) Service {
	switch strings.Split(path+".", ".")[1] {
	case "BasicAuth":
		s.BasicAuth = &BasicAuth{Users: []string{"a" + sampleHash}}
	case "ForwardAuth":
		s.ForwardAuth = &ForwardAuth{Service: "shop"}
		if strings.HasSuffix(path, "URL") {
			s.ForwardAuth = &ForwardAuth{URL: "http://127.0.0.1:1"}
		}
	case "RateLimit", "Unlimited":
		s.RateLimit = &RateLimit{Requests: 2}
	case "CORS":
		s.CORS = &CORS{Origins: []string{"http://a"}}
	case "Redirect":
		s.Redirect = &Redirect{Host: "a"}
	case "Respond":
		s.Respond = &Respond{}
	}
	return s
}

// setSample gives the field at a path a value.
func setSample(s *Service, path string) {
	v := reflect.ValueOf(s)
	for name := range strings.SplitSeq(path, ".") {
		v = reflect.Indirect(v).FieldByName(name)
	}
	switch sample, listed := samples[path]; {
	case listed:
		v.Set(reflect.ValueOf(sample))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	default:
		v.SetString("other")
	}
}

func renderedWith(t *testing.T, s Service) string {
	files, err := Render(Config{
		StateDir:  "/run/lbctl",
		Listeners: []Listener{{Name: "web", Bind: "80"}},
		RuleSets:  map[string]Rules{"office": {Allow: []string{"127.0.0.7"}}},
		Services:  []Service{s, {Name: "other"}},
	})
	require.NoError(t, err)
	text := string(files.Config)
	for _, file := range files.Support {
		text += string(file.Data)
	}
	return text
}

func plainService() Service {
	return Service{
		Name:      "shop",
		Routes:    []Route{{Path: "/shop"}},
		Endpoints: []Endpoint{{ID: "a", Address: "127.0.0.1:1"}},
		TLS:       &EndpointTLS{ServerName: "shop.test"},
		Sticky:    Sticky{Cookie: "shop"},
	}
}

// A field that is declared and then forgotten would be accepted, and do nothing.
func TestEverySettingAndRuleReachesTheConfig(t *testing.T) {
	notRendered := []string{"Name", "Routes", "Endpoints", "DrainTimeout", "RejoinAfter", "Eject", "Rules.BasicAuth.File"}
	notRendered = append(notRendered, "Backend", "Defaults", "TLS.CA", "TLS.Certificate", "Rules.ErrorPageFiles") // they need files, and have tests of their own
	for _, path := range leaves(reflect.TypeFor[Service](), "") {
		if slices.Contains(notRendered, path) {
			continue
		}
		before, after := withLeast(plainService(), path), withLeast(plainService(), path)
		switch path {
		case "HashHeader": // it goes with the balance
			before.Balance, before.HashHeader, after.Balance = HashHeader, "X-A", HashHeader
		case "Balance":
			after.HashHeader = "X-A"
		case "Health.Service":
			before.Health.Type, after.Health.Type = HealthGRPC, HealthGRPC
		case "Health.Password":
			before.Health.Type, after.Health.Type = HealthRedis, HealthRedis
		case "Health.Role", "Health.User", "Health.Database":
			before.Health = Health{Type: HealthPostgres, User: "check"}
			after.Health = before.Health
		}
		setSample(&after, path)
		if renderedWith(t, before) == renderedWith(t, after) {
			t.Errorf("%s changes nothing in the config", path)
		}
	}
}

// If a merge dropped a rule, a second route for the same requests would be a way around it.
func TestEveryRuleSurvivesAMerge(t *testing.T) {
	for _, path := range leaves(reflect.TypeFor[Rules](), "Rules.") {
		s := withLeast(Service{}, path)
		setSample(&s, path)
		assert.Equal(t, s.Rules, s.Merge(Rules{}), path)
		assert.Equal(t, s.Rules, Rules{}.Merge(s.Rules), path)
	}
}

func TestEveryTypeAndConstantOfSpecHasAnAlias(t *testing.T) {
	aliases, err := os.ReadFile("aliases.go")
	require.NoError(t, err)
	sources, _ := filepath.Glob("spec/*.go")
	require.NotEmpty(t, sources)
	for _, source := range sources {
		file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch declared := node.(type) {
			case *ast.TypeSpec:
				assert.Contains(t, string(aliases), "= spec."+declared.Name.Name+"\n", source)
			case *ast.ValueSpec:
				assert.Contains(t, string(aliases), "= spec."+declared.Names[0].Name, source)
			}
			_, isFunc := node.(*ast.FuncDecl)
			return !isFunc
		})
	}
}
