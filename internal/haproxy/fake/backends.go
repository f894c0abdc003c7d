package fake

import (
	"path"
	"slices"

	"github.com/lbctl/lbctl/internal/worker"
)

// backendCommand takes the words after "backend". Only 3.4 has these commands.
func (w *process) backendCommand(verb string, args []string) string {
	name := args[0]
	switch {
	case w.version < "3.4":
		return "Unknown command"
	case verb == "add" && w.backends[name] != nil:
		return "Name already used by other proxy."
	case verb == "add" && !w.defaults.Has(args[2]):
		return "Cannot find default proxy '" + args[2] + "'."
	case verb == "add":
		w.addBackend(name, args[2])
		w.unpublished.Add(name)
		return "New backend registered."
	case w.backends[name] == nil:
		return "No such backend."
	case verb == "publish":
		delete(w.unpublished, name)
		return "Backend published."
	case verb == "unpublish":
		w.unpublished.Add(name)
		return "Backend unpublished."
	case !w.unpublished.Has(name) || len(w.backends[name]) > 0:
		return "Backend must be unpublished and without servers prior to its deletion."
	default:
		delete(w.backends, name)
		return "Backend deleted."
	}
}

func (w *process) addBackend(name, defaults string) {
	w.backends[name] = map[string]*server{}
	delete(w.allowing, name)
	if w.allowing.Has(defaults) {
		w.allowing.Add(name)
	}
}

// backendOf returns the name of the backend that our frontends send a service's requests to, or "" if there is none.
func (w *process) backendOf(service string) string {
	name := service
	if spare, ok := w.lookUp(worker.SpareMap, service); ok {
		name = spare
	}
	if w.backends[name] == nil || w.unpublished.Has(name) {
		return ""
	}
	return name
}

// lookUp finds a whole key in one of the state folder's maps.
func (w *process) lookUp(name, key string) (value string, found bool) {
	entries := w.maps[path.Join(w.dir, name)]
	i := slices.IndexFunc(entries, func(e [2]string) bool { return e[0] == key })
	if i < 0 {
		return "", false
	}
	return entries[i][1], true
}
