package inspect

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// endpoints explains some of a service's.
func (q Inquiry) endpoints(ctx context.Context, service string, wanted func(*store.Endpoint) bool) (found []spec.Explanation) {
	if !slices.ContainsFunc(q.Present(service), wanted) {
		return nil
	}
	q.readTraffic(ctx, service)
	s := q.look(service)
	routed := len(q.routesTo(service)) > 0 || q.HasOwnConfig()
	stats, err := q.askStats(ctx, service)
	notes := q.store.Problems().AllNotes()
	for _, e := range s.rows {
		if !wanted(e) {
			continue
		}
		x := draft{Subject: e.Name(), Service: service, ID: e.ID, Since: e.Since, By: e.By}
		q.bySource(&x, e, notes[e.Owner])
		q.inStore(&x, s, e)
		q.inConfig(&x, s, e, routed)

		live, has := stats[service].Servers[e.Server]
		switch {
		case err != nil:
			x.stop("haproxy", "lbctl status", "it cannot be asked: %v", cmp.Or(q.report.Trouble, err))
		case !has:
			x.stop("haproxy", "lbctl status", "it has no server %s/%s", service, e.Server)
		default:
			inHAProxy(&x, s, e, live, cmp.Or(q.report.Vacancies.Homes[service], service))
			byHealth(&x, s, e, live)
			byOwnTraffic(&x, s, e)
		}
		preferSourcesCure(&x, e, notes[e.Owner])
		found = append(found, spec.Explanation(x))
	}
	return found
}

func (q Inquiry) bySource(x *draft, e *store.Endpoint, notes []spec.Note) {
	about := fmt.Sprintf("%s has it at %s", e.Owner, e.Address)
	if e.Run != "" {
		about += ", run " + e.Run
	}
	for _, s := range q.sources {
		if s.Name == e.Owner && s.Error != "" {
			about += "; that is its last word, since it is failing: " + s.Error
		}
	}
	for _, n := range notes {
		if n.Service == e.Service && n.ID == e.ID && n.Message != "" && valid.AsLabel(n.Message) != e.Reason {
			about += "; " + n.Message
		}
	}
	switch word := e.OwnersWord(); {
	case e.Phase == spec.PhaseRunning:
		x.pass("source", "%s", about)
	case e.Live():
		x.pass("source", "%s; it was started since, though %s says that it is %s", about, e.Owner, word)
	default:
		cure := "it comes back by itself when " + e.Owner + " says that it is running"
		x.stop("source", cure, "%s, and says that it is %s", about, word)
	}
}

// preferSourcesCure takes the source's word on why an endpoint cannot be reached, in place of a general one.
func preferSourcesCure(x *draft, e *store.Endpoint, notes []spec.Note) {
	first := slices.IndexFunc(x.Steps, func(s spec.Step) bool { return !s.OK })
	if first < 0 || !slices.Contains([]string{"source", "health", trafficStage}, x.Steps[first].Stage) {
		return
	}
	for _, n := range notes {
		if n.Service == e.Service && n.ID == e.ID && n.Cure != "" {
			x.Cure = escape.Line(n.Cure)
		}
	}
}

func (q Inquiry) inStore(x *draft, s serviceView, e *store.Endpoint) {
	name := e.Name()
	if _, err := q.Find(spec.Selector{Service: e.Service, ID: e.ID}); err != nil {
		name += " --owner " + e.Owner
	}
	state, reason := s.state(e)
	switch h := e.Hold; {
	case h != nil:
		x.Since = h.Since
		x.By = h.By
		if h.Node != "" {
			name = "--node " + escape.Shell(h.Node)
		} else if h.Address != "" {
			name = "--address " + h.Address
		}
		x.stop("store", "lbctl release "+name, "%s", inState(state, reason))
	case e.Stopped || e.Drain != nil:
		x.stop("store", "lbctl start "+name, "%s", inState(state, reason))
	case e.Barred != "":
		x.stop("store", "mend its definition", "%s", inState(state, reason))
	case e.Doubted:
		cure := "mend the source " + e.Owner + " or, if you know that the address is still its own: lbctl start " + name
		x.stop("store", cure, "%s", inState(state, reason))
	case !e.Target.IsValid():
		x.stop("store", "make its name resolve, or give it an IP address", "%s", reason)
	default:
		x.pass("store", "nobody has drained, stopped or held it; generation %d", e.Generation)
	}
}

func inState(state spec.State, reason string) string {
	if strings.HasPrefix(reason, string(state)) {
		return "it is " + reason
	}
	return "it is " + string(state) + ": " + reason
}

func (q Inquiry) inConfig(x *draft, s serviceView, e *store.Endpoint, routed bool) {
	switch own := q.DefinitionBy(e.Owner, e.Service); {
	case s.definition == nil:
		x.stop("config", "lbctl why "+e.Service, "no definition of the service is in force")
	case e.LacksSlot():
		x.stop("config", "lbctl why "+e.Service, "its backend has no free slot")
	case !s.loaded:
		x.stop("config", "lbctl status", "the service waits for a reload: %s", q.report.HAProxy.PendingReload)
	case !routed:
		x.stop("config", "lbctl why "+e.Service, "no route leads to the service")
	case s.rivals[e] != nil:
		x.pass("config", "its address gets its traffic as %s", s.rivals[e].ID)
	case own != nil && own.DiffersFrom(s.definition):
		x.pass("config", "it is in the service as %s defines it: of the routes and settings from %s, only restrictions apply",
			s.definition.Owner, e.Owner)
	case e.Backup:
		x.pass("config", "it is a backup, and gets traffic only while no other can")
	default:
		x.pass("config", "it is the server %s/%s, at %s with weight %d", e.Service, e.Server, e.Destination(), s.view.WeightOf(e))
	}
}

// inHAProxy takes the backend that the service is in, which may be a spare.
func inHAProxy(x *draft, s serviceView, e *store.Endpoint, live haproxy.ServerStats, backend string) {
	shown := fmt.Sprintf("%s, with weight %d and %d in flight; %d sent since the last reload",
		strings.Replace(live.Status, "no check", "UP", 1), live.Weight, live.Open, live.Counts.Begun)
	shown += "; its log and statistics call it " + backend + "/" + e.Server
	off := strings.HasPrefix(live.Status, "MAINT")
	weightless := live.Weight == 0 && s.rivals[e] == nil
	out := off || weightless || strings.HasPrefix(live.Status, "DRAIN")
	switch {
	case e.Ejected(): // a later step says why
		x.pass("haproxy", "it is %s", shown)
	case weightless && !off && e.Live() && s.trial.IsNew(e.Server):
		x.stop("haproxy", "wait for its deploy", "it is %s, until its deploy gives it a share", shown)
	case weightless && live.Limit == 1 && !off && e.Live():
		x.pass("haproxy", "it is %s; requests from before that reload fill its maxconn, so new ones go to the others", shown)
	case out && e.Live():
		const cure = "the audit repairs this within audit_interval; lbctl events shows it"
		x.stop("haproxy", cure, "it is %s, which is not what is wanted", shown)
	case out:
		x.stop("haproxy", "", "it is %s", shown)
	default:
		x.pass("haproxy", "it is %s", shown)
	}
}

func byHealth(x *draft, s serviceView, e *store.Endpoint, live haproxy.ServerStats) {
	if s.definition == nil {
		return
	}
	switch check := compile.Check(s.definition.Service.Health); {
	case check == nil || live.Status == "no check":
		x.pass("health", "there is no check")
	case strings.HasPrefix(live.Status, "MAINT"):
		x.pass("health", "it is not checked while it is out")
	case strings.HasPrefix(live.Status, "UP "): // as in "UP 1/2"
		x.pass("health", "its last check failed, and it goes out if more do: %s", live.Check)
	case !strings.HasPrefix(live.Status, "DOWN"):
		x.pass("health", "its check passes: %s", cmp.Or(live.Check, "as of the last reload"))
	case e.Standby:
		cure := "none is needed: it gets traffic when it becomes a " + string(check.Role)
		x.stop("health", cure, "it is healthy, and is no %s", check.Role)
	default:
		cure := "make this succeed on the balancer's machine: " + probeCommand(check, e)
		if e.Socket() != "" {
			cure = "make this succeed as HAProxy's user, and within any chroot that it has: " + probeCommand(check, e)
		}
		x.stop("health", cure, "its check does not pass: %s", cmp.Or(live.Check, "it has not run yet"))
	}
}

// probeCommand returns a shell command that does what a health check does.
func probeCommand(check *render.Check, e *store.Endpoint) string {
	host := " -H " + escape.Shell("Host: "+cmp.Or(check.Host, e.Service))
	if check.Type != "" {
		return "a " + check.Type + " check of " + e.Destination()
	}
	if path := e.Socket(); path != "" && check.Path == "" {
		return "nc -vzU " + path
	} else if path != "" {
		return "curl -i --unix-socket " + path + " " + escape.Shell("http://localhost"+check.Path) + host
	}
	ip := e.Target.Addr().String()
	port := strconv.Itoa(cmp.Or(check.Port, int(e.Target.Port())))
	if check.Path == "" {
		return "nc -vz " + ip + " " + port
	}
	url := escape.Shell("http://" + net.JoinHostPort(ip, port) + check.Path)
	return "curl -i " + url + host
}
