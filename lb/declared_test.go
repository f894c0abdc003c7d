package lb

import (
	"reflect"
	"slices"
	"strings"
	"testing"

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
		} else {
			paths = append(paths, prefix+f.Name)
		}
	}
	return paths
}

// samples has a valid value, other than the default, for each setting and rule that a 1 or a true will not do for.
var samples = map[string]any{
	"Rules.Allow":           []string{"127.0.0.7"},
	"Rules.RequestHeaders":  map[string]string{"X-A": "1"},
	"Rules.ResponseHeaders": map[string]string{"X-A": "1"},
	"Rules.ErrorPages":      map[int]string{503: "sorry"},
	"Protocol":              HTTP2,
	"Balance":               HashHeader,
	"Replay":                ReplayAll,
	"Health.Type":           HealthNone,
	"Health.Path":           "/up",
	"Health.Status":         "204",
	"Health.Rise":           2,
	"Retries":               new(1),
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
	files, err := Render(Config{StateDir: "/run/lbctl", Listeners: []Listener{{Name: "web", Bind: "80"}}, Services: []Service{s}})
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
	notRendered := []string{"Name", "Routes", "Endpoints", "DrainTimeout", "RejoinAfter"}
	for _, path := range leaves(reflect.TypeFor[Service](), "") {
		if slices.Contains(notRendered, path) {
			continue
		}
		before, after := plainService(), plainService()
		switch path {
		case "HashHeader": // it goes with the balance
			before.Balance, before.HashHeader, after.Balance = HashHeader, "X-A", HashHeader
		case "Balance":
			after.HashHeader = "X-A"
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
		var s Service
		setSample(&s, path)
		assert.Equal(t, s.Rules, s.over(Rules{}), path)
		assert.Equal(t, s.Rules, Rules{}.over(s.Rules), path)
	}
}
