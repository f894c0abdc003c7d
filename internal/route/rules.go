package route

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/lbctl/lbctl/render"
)

// Rules are those of a service or of a route, before it is known which path they apply to.
type Rules struct {
	render.Rules
	// StripPath takes the route's path off the front of the request's.
	StripPath bool
}

// List returns the rules for a backend, or nothing if they are empty.
func (r Rules) List() []render.Rules {
	if reflect.ValueOf(r.Rules).IsZero() {
		return nil
	}
	return []render.Rules{r.Rules}
}

// rulesOn returns what a backend must have for one of the service's routes, under one tag.
// The tag is a hash, so a new route whose rules the backend has already needs no reload.
func (s Service) rulesOn(r Route) []render.Rules {
	own := r.Rules
	if (s.Rules.StripPath || own.StripPath) && r.Match.Path != "/" {
		own.StripPrefix = r.Match.Path
	}
	rules := own.List()
	if len(r.Split) > 0 { // a canary must not be a way around the service's own rules
		rules = append(s.Rules.List(), rules...)
	}
	if len(rules) == 0 {
		return nil
	}

	text, _ := json.Marshal(rules) // strings, numbers and addresses always encode
	tag := fmt.Sprintf("%.6x", sha256.Sum256(text))
	for i := range rules {
		rules[i].Tag = tag
	}
	return rules
}
