package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// maxEcho is room for a few faults, each with the start of a value.
const maxEcho = 5000

// hugeValues returns values of a size that each get past different checks, to reach the later ones.
func hugeValues(size int) []string {
	long := strings.Repeat("a", size)
	return []string{
		long, "/" + long + "\x01?", "\x01" + long + ":", "[fe80::1%" + long + "]:80",
		strings.Repeat("0", size) + "1", long + "__", strings.Repeat(`"`, size) + "backend",
	}
}

// eachText puts text in each string and map key of v in turn, calls try, and puts the old value back. A list gets it twice.
func eachText(v reflect.Value, path, text string, try func(path string)) {
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	defer v.Set(old)
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
		try(path)
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		eachText(v.Elem(), path, text, try)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				eachText(value, path+"."+field.Name, text, try)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		reflect.Copy(v, old)
		eachText(v.Index(0), path, text, func(path string) {
			v.Index(1).Set(v.Index(0))
			try(path)
		})
	case reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		if key.Kind() == reflect.String {
			key.SetString("a")
		} else {
			key.SetInt(503)
		}
		value := reflect.New(v.Type().Elem()).Elem()
		put := func(path string) {
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(key, value)
			try(path)
		}
		eachText(value, path, text, put)
		if value.Kind() == reflect.String {
			value.SetString(text)
		}
		eachText(key, path+" key", text, put)
	default:
	}
}

func assertShort(t *testing.T, err error, where string) {
	t.Helper()
	if err != nil {
		assert.Less(t, len(err.Error()), maxEcho, "%s: %.200s", where, err)
	}
}

func sampleService() lb.Service {
	return lb.Service{
		Name: "shop", Balance: lb.HashHeader, HashHeader: "X", Health: lb.Health{Path: "/"},
		Routes:    []lb.Route{{Listener: "web", Host: "a"}},
		Endpoints: []lb.Endpoint{{ID: "a", Address: "127.0.0.1:1"}},
	}
}

// One value has 10 MB. The rest need only be far longer than maxEcho, which is much quicker.
func TestNoFaultInAConfigEchoesAHugeValue(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, text := range append(hugeValues(4*maxEcho), "\x01"+strings.Repeat("a", 10<<20)) {
		for _, source := range []SourceType{SourceDocker, SourceDNS} {
			f := File{Platforms: []Source{{Name: "s", Type: source}}}
			f.Listeners = []lb.Listener{{Name: "web", Bind: "80"}}
			f.Services = []lb.Service{sampleService()}
			tried := 0
			eachText(reflect.ValueOf(&f).Elem(), "", text, func(path string) {
				if source == SourceDocker || strings.HasPrefix(path, ".Platforms") {
					tried++
					assertShort(t, errors.Join(f.checkDaemonSettings(), f.Validate()), path)
				}
			})
			assert.Greater(t, tried, 20)
		}
	}
}

func TestNoRefusalByTheControllerEchoesAHugeValue(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	controller := lbtest.New(t, lb.Config{}).Controller
	for _, text := range hugeValues(4 * maxEcho) {
		snapshot := lb.Snapshot{Services: []lb.Service{sampleService()}, Certificates: []lb.Certificate{{Name: "c"}}}
		eachText(reflect.ValueOf(&snapshot).Elem(), "", text, func(path string) {
			_, err := controller.Owner("team").ReplaceContext(t.Context(), snapshot)
			assertShort(t, err, path)
		})
		for _, event := range []lb.Event{{Type: lb.Add, Service: "shop", ID: "a", Address: "127.0.0.1:1"}, {Type: lb.Hold}} {
			eachText(reflect.ValueOf(&event).Elem(), "event", text, func(path string) {
				_, err := controller.ApplyContext(t.Context(), event)
				assertShort(t, err, path)
			})
		}
	}
}

func TestNoFaultInDecodingEchoesAHugeValue(t *testing.T) {
	t.Parallel()
	for _, form := range []string{
		`{@: 1}`, `{@: 1, @: 2}`, "? @\n: 1\n---\n? @\n: 2", `{"reload_interval": @}`, `{"haproxy": {"keep_running": @}}`,
		`{"haproxy": {"max_old_workers": @}}`, `{"services": [{"request_headers": {@: []}}]}`, `{"services": [{"error_pages": {@: 1}}]}`,
	} {
		for _, text := range hugeValues(4 * maxEcho) {
			quoted, err := json.Marshal(text + ".5")
			require.NoError(t, err)
			_, err = ParseProposal("f", text, []byte(strings.ReplaceAll(form, "@", string(quoted))))
			require.Error(t, err, form)
			assertShort(t, err, form)
		}
	}
	_, err := Parse("f", fmt.Appendf(nil, "services: *%s", strings.Repeat("a", 4*maxEcho)))
	require.ErrorContains(t, err, "unknown anchor")
	assertShort(t, err, "an alias")
}
