package dashboard

import (
	"net/http"
	"slices"

	"github.com/lbctl/lbctl/lb"
)

// A reach is what taking out an endpoint or a node would do, or releasing one.
type reach struct {
	// Serving counts the endpoints that would stop, and Emptied has the services that would be left with none.
	Serving int          `json:"serving"`
	Emptied page[string] `json:"emptied"`
	// Freed counts the endpoints that have no other hold than that on the node or address.
	Freed int `json:"freed"`
}

func (d *dashboard) getReach(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	endpoint := lb.Selector{Service: query.Get("service"), ID: query.Get("id"), Owner: query.Get("owner")}
	node := query.Get("node")
	place := lb.Selector{Node: node, Address: query.Get("address")}

	isTaken := func(e lb.EndpointStatus) bool { return e.Selector() == endpoint || node != "" && e.Node == node }

	var taken, freed int
	var emptied []string
	for _, s := range d.controller.Status().Services {
		for _, e := range s.Endpoints {
			freed += oneIf(e.Hold != nil && *e.Hold == place)
		}
		serving := slices.DeleteFunc(s.Endpoints, func(e lb.EndpointStatus) bool { return e.State != lb.Serving })
		left := len(slices.DeleteFunc(serving, isTaken))
		taken += len(serving) - left
		if len(serving) > 0 && left == 0 {
			emptied = append(emptied, s.Name)
		}
	}
	reply(w, reach{Serving: taken, Emptied: firstOf(emptied, 10), Freed: freed})
}
