package compile

import (
	"cmp"
	"strings"
	"time"

	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// Check returns a health check with its defaults filled in, or nil if there is to be none.
func Check(h spec.Health) *render.Check {
	if h.Type == spec.HealthNone {
		return nil
	}
	var protocol string
	switch h.Type {
	case spec.HealthGRPC, spec.HealthPostgres, spec.HealthMySQL, spec.HealthRedis:
		protocol = string(h.Type)
	default:
		if h.Type == spec.HealthHTTP || AsksHTTP(h) {
			h.Path = cmp.Or(h.Path, "/")
		}
	}
	return &render.Check{
		Path:     h.Path,
		Method:   strings.ToUpper(h.Method),
		Host:     h.Host,
		Status:   strings.ReplaceAll(h.Status, " ", ""),
		Body:     h.Body,
		Type:     protocol,
		Service:  h.Service,
		Role:     h.Role,
		User:     h.User,
		Password: h.Password,
		Database: h.Database,
		Port:     h.Port,
		Interval: cmp.Or(h.Interval, 2*time.Second),
		Timeout:  h.Timeout,
		Rise:     cmp.Or(h.Rise, 1),
		Fall:     cmp.Or(h.Fall, 2),
	}
}

// AsksHTTP reports whether a check has any setting that makes it an HTTP check, unless it has a type.
func AsksHTTP(h spec.Health) bool { return h.Path+h.Method+h.Host+h.Status+h.Body != "" }
