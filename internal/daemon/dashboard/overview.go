package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// haproxyPatience is shorter than the page's own, so that an HAProxy that hangs does not pass for an lbctl that does.
const haproxyPatience = 2 * time.Second

// An overview is all that the page draws at one time.
type overview struct {
	// Now is the daemon's time, which the browser's may differ from.
	Now     time.Time         `json:"now"`
	Ready   bool              `json:"ready"`
	HAProxy lb.HAProxyStatus  `json:"haproxy"`
	Sources []lb.SourceStatus `json:"sources"`
	Fleet   *fleet.Status     `json:"fleet"`

	Problems  page[lb.Problem]  `json:"problems"`
	Holds     page[hold]        `json:"holds"`
	Overrides page[lb.Override] `json:"overrides"`
	Deploys   []Deploy          `json:"deploys"`

	// Totals and all that follows go by the search.
	Totals map[lb.State]int `json:"totals"`
	Groups page[*group]     `json:"groups"`
	Open   *detail          `json:"open"`
	// UsageAt is when the groups' usage was read. It is zero if HAProxy did not answer.
	UsageAt time.Time `json:"usage_at,omitzero"`

	Routes       page[lb.RouteStatus] `json:"routes"`
	Certificates page[certificate]    `json:"certificates"`
}

// A search is some words, which must all be found.
type search []string

// newSearch takes a pasted URL for its host.
func newSearch(text string) search {
	words := strings.Fields(strings.ToLower(text))
	for i, word := range words {
		if u, err := url.Parse(word); err == nil && u.Hostname() != "" {
			words[i] = u.Hostname()
		}
	}
	return words
}

func (s search) finds(texts ...string) bool {
	if len(s) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(s, func(word string) bool { return !strings.Contains(text, word) })
}

func (d *dashboard) getOverview(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), haproxyPatience)
	defer cancel()
	query := r.URL.Query()
	view := query.Get("view")
	find := newSearch(query.Get("find"))

	status, members := d.status()
	o := overview{
		Now:       time.Now(),
		Ready:     status.Ready,
		HAProxy:   status.HAProxy,
		Sources:   status.Sources,
		Fleet:     members,
		Problems:  firstOf(status.Problems, maxNotes),
		Holds:     firstOf(listHolds(status), maxNotes),
		Overrides: firstOf(status.Overrides, maxNotes),
		Deploys:   d.deploys.List(),
	}
	switch view {
	case "routes":
		o.Routes = d.routesWhere(func(r lb.RouteStatus) bool { return find.finds(wordsOf(r)...) })
	case "certificates":
		uses := inspect.New(lb.StoreOf(d.controller)).CertificateUses()
		o.Certificates = firstOf(listCertificates(status, uses, find), maxGroups)
	default:
		groups := groupEndpoints(status.Services, d.routeTexts(find), view == "nodes", find)
		if view != "nodes" {
			d.describeServices(ctx, &o, groups, status)
		}
		groups = troubleFirst(groups)
		o.Totals = totals(groups)
		o.Groups = firstOf(groups, maxGroups)
		o.Open = d.open(ctx, status, groups, query.Get("group"))
		if view != "nodes" && o.Open != nil {
			o.Routes = firstOf(inspect.New(lb.StoreOf(d.controller)).RoutesTo(o.Open.Name), maxRows)
		}
	}
	reply(w, o)
}

// describeServices adds what services have and nodes do not.
func (d *dashboard) describeServices(ctx context.Context, o *overview, groups []*group, status lb.Status) {
	usage, _ := d.controller.Usage(ctx) // the problems say why HAProxy does not answer
	o.UsageAt = usage.At
	overridden := map[string]*lb.Override{}
	for _, override := range status.Overrides {
		overridden[override.Service] = &override
	}
	var unserved set.Set[string]
	for _, p := range status.Problems {
		if p.Kind == lb.ProblemServiceUnserved {
			unserved.Add(p.Subject)
		}
	}
	for _, g := range groups {
		g.Unserved = unserved.Has(g.Name)
		g.Override = overridden[g.Name]
		if u, counted := usage.Services[g.Name]; counted {
			g.Usage = &usageOf{Requests: u.Requests, Errors: u.Errors, TCP: u.TCP, Waiting: u.Waiting}
		}
	}
}
