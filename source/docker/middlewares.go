package docker

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/lb"
)

var (
	usesMiddlewares   = regexp.MustCompile(`(?i)^traefik\.(?:http|tcp)\.routers\.[^.]+\.middlewares$`)
	definesMiddleware = regexp.MustCompile(`(?i)^traefik\.(?:http|tcp)\.middlewares\.([^.]+)\.([^.]+)`)
	// harmless are the kinds of Traefik's middleware that keep no request out.
	harmless = strings.Fields("addprefix compress headers redirectregex redirectscheme replacepath retry stripprefix")
)

// unguarded returns a service with routes and no restrictions, and the label of a Traefik middleware that may be one.
// The label is empty if there is no such pair.
func unguarded(all labels.Set, given map[string]string) (service, label string) {
	for _, set := range all.All() {
		if slices.ContainsFunc(set.Service.AllRules(), (*lb.Rules).Restricts) {
			return "", ""
		}
		if service == "" && len(set.Service.Routes) > 0 {
			service = set.Service.Name
		}
	}
	if service == "" {
		return "", ""
	}
	return service, restrictiveMiddleware(given)
}

// restrictiveMiddleware passes over one that a container with routers only defines, as a login server does for the others.
func restrictiveMiddleware(given map[string]string) (label string) {
	keys := slices.Collect(maps.Keys(given))
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(strings.ToLower(key), "traefik.") })
	slices.Sort(keys)
	hasRouters := slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(strings.ToLower(key), ".routers.") })
	var safe []string
	for _, key := range keys {
		switch m := definesMiddleware.FindStringSubmatch(key); {
		case m == nil:
		case slices.Contains(harmless, strings.ToLower(m[2])):
			safe = append(safe, m[1], m[1]+"@docker")
		case !hasRouters:
			return key
		}
	}
	isUnknown := func(name string) bool { return name != "" && !slices.Contains(safe, name) }
	for _, key := range keys {
		names := strings.Split(strings.ReplaceAll(given[key], " ", ""), ",")
		if usesMiddlewares.MatchString(key) && slices.ContainsFunc(names, isUnknown) {
			return key
		}
	}
	return ""
}
