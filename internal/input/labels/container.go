package labels

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// The labels by which Compose tells whose a container is.
const (
	ComposeProject = "com.docker.compose.project"
	ComposeService = "com.docker.compose.service"
)

// Named returns a container's labels with a name for its service, if they give a host and no name.
// That is PROJECT-SERVICE under Compose, and otherwise the container's own.
func Named(given map[string]string, container string) map[string]string {
	list := FromMap(given)
	isHost := func(l label) bool {
		return l.key == "host" || strings.HasPrefix(l.key, "routes.") && nesting.ReplaceAllString(l.key, "") == "host"
	}
	if len(list.values("service")) > 0 || !slices.ContainsFunc(list, isHost) {
		return given
	}
	named := maps.Clone(given)
	named[Prefix+"service"] = container
	if project, service := given[ComposeProject], given[ComposeService]; project != "" && service != "" {
		named[Prefix+"service"] = project + "-" + service
	}
	return named
}

// ParseContainer is Parse for a container, which may have more services under
// "services.NAME.", and for each of those and its first, more routes under "routes.NAME.".
//
// A fault anywhere fails them all: a restriction under a misspelt name was meant for one of the others.
func (l List) ParseContainer() (Set, error) {
	own, named := l.split("services")
	s, err := own.parseWithRoutes()
	if err != nil || len(named) == 0 {
		return s, err
	}
	if i := slices.IndexFunc(own, func(l label) bool { return l.key != "network" }); i >= 0 && s.Service.Name == "" {
		return s, fmt.Errorf("%.80s is for no service: put it under %sservices.NAME", own[i].written, Prefix)
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		other, err := named[name].parseWithRoutes()
		switch {
		case err != nil:
		case other.Service.Name != "" || name == s.Service.Name:
			err = errors.New("a service is named twice")
		case other.Port == "":
			err = errors.New("it has no port")
		default:
			other.Service.Name = name
			err = other.Validate()
		}
		if err != nil {
			return s, fmt.Errorf("%sservices.%.80s: %w", Prefix, name, err)
		}
		if other.Network == "" {
			other.Network = s.Network
		}
		s.Unknown = errors.Join(s.Unknown, other.Unknown)
		s.Others = append(s.Others, other)
	}
	return s, nil
}

// All returns a Set for each service.
func (s Set) All() []Set {
	if s.Service.Name == "" {
		return s.Others
	}
	return append([]Set{s}, s.Others...)
}

func (l List) parseWithRoutes() (Set, error) {
	own, named := l.split("routes")
	s, err := own.Parse()
	if err != nil {
		return s, err
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if err := s.addRoutes(named[name]); err != nil {
			return s, fmt.Errorf("%sroutes.%.80s: %w", Prefix, name, err)
		}
	}
	return s, nil
}

// addRoutes gives further routes the service's listeners and hosts, unless they have their own.
// A guarded path on any host would otherwise lose to the service's route for its host.
func (s *Set) addRoutes(l List) error {
	r, err := l.Parse()
	if err != nil {
		return err
	}
	if len(r.Service.Routes) == 0 {
		return errors.New("it has no listener, host, path or condition")
	}
	rules := r.Service.Rules
	timeouts := lb.RouteTimeouts{Response: r.Service.Timeouts.Response}
	r.Service.Timeouts.Response = 0
	isEndpoints := r.Port != "" || r.Network != "" || r.Weight != 0 || r.Backup
	if isEndpoints || !reflect.DeepEqual(r.Service, lb.Service{Rules: rules, Routes: r.Service.Routes}) {
		return errors.New("it has a key that is a service's, and not a route's")
	}
	if len(r.Listeners) == 0 {
		r.Listeners = s.Listeners
	}
	if len(r.Hosts) == 0 {
		r.Hosts = s.Hosts
	}
	if err := r.checkSize(len(s.Service.Routes)); err != nil {
		return err
	}
	for _, route := range r.routes() {
		route.Rules = rules
		route.Timeouts = timeouts
		s.Service.Routes = append(s.Service.Routes, route)
	}
	s.Unknown = errors.Join(s.Unknown, r.Unknown)
	return nil
}

// split takes out the labels "KIND.NAME.KEY", and returns them by name with just their keys.
func (l List) split(kind string) (rest List, named map[string]List) {
	named = map[string]List{}
	for _, label := range l {
		words := strings.Split(label.key, ".")
		if len(words) < 3 || words[0] != kind {
			rest = append(rest, label)
			continue
		}
		written := strings.Split(label.written, ".")
		written = written[len(written)-len(words):] // the same words, in the user's case
		inner := List{}.add(Prefix+strings.Join(written[2:], "."), label.value)[0]
		inner.written = label.written
		named[written[1]] = append(named[written[1]], inner).sorted()
	}
	return rest, named
}
