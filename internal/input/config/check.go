package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb"
)

// A checker collects the faults of the value at one path in the file.
type checker struct {
	path   string
	faults *[]error
}

func (c checker) at(format string, args ...any) checker {
	return checker{path: strings.TrimPrefix(c.path+"."+fmt.Sprintf(format, args...), "."), faults: c.faults}
}

func (c checker) require(holds bool, key, format string, args ...any) {
	if !holds && len(*c.faults) <= maxFaults { // one more than is reported, to show that there are more
		*c.faults = append(*c.faults, &lb.FieldError{Field: c.at("%s", key).path, Err: fmt.Errorf(format, args...)})
	}
}

// name checks the name of an owner or a service, which have the same form.
func (c checker) name(key, name string) {
	err := valid.Name(name)
	c.require(err == nil, key, "%w", err)
}

func (c checker) tls(t ClientTLS) {
	c.require((t.CertFile == "") == (t.KeyFile == ""), "tls", "cert_file and key_file go together")
}

// keysFor checks that each key that is set in a struct belongs to its kind, by its "for" tag, and that no duration is negative.
func (c checker) keysFor(v reflect.Value, what, kind string) {
	for field, value := range v.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		kinds := strings.Fields(field.Tag.Get("for"))
		belongs := len(kinds) == 0 || slices.Contains(kinds, kind)
		c.require(belongs || value.IsZero(), key, "is for %s %s, and this is %s", what, strings.Join(kinds, " or "), kind)
		if field.Type == reflect.TypeFor[time.Duration]() {
			c.require(value.Int() >= 0, key, "cannot be negative")
		}
	}
}
