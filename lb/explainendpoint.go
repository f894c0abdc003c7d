package lb

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/escape"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/valid"
)

// endpoints explains some of a service's.
func (q inquiry) endpoints(ctx context.Context, service string, wanted func(*endpoint) bool) (found []Explanation) {
	if !slices.ContainsFunc(q.present(service), wanted) {
		return nil
	}
	s := q.look(service, q.report)
	routed := q.service(service).Steps
	stats, err := haproxy.Client{Host: q.host}.Stats(ctx, service)
	notes := q.raised.allNotes()
	for _, e := range s.rows {
		if !wanted(e) {
			continue
		}
		x := Explanation{Subject: e.name(), Service: service, ID: e.ID, Since: e.Since, By: e.By}
		q.bySource(&x, e, notes[e.Owner])
		q.inStore(&x, s, e)
		q.inConfig(&x, s, e, routed[slices.IndexFunc(routed, func(s Step) bool { return s.Stage == "route" })])
		if gauge, has := stats.Servers[e.Server]; err != nil {
			x.stop("haproxy", "lbctl status", "it cannot be asked: %v", cmp.Or(q.report.Trouble, err))
		} else if !has {
			x.stop("haproxy", "lbctl status", "it has no server %s/%s", service, e.Server)
		} else {
			inHAProxy(&x, s, e, gauge)
		}
		found = append(found, x)
	}
	return found
}

func (q inquiry) bySource(x *Explanation, e *endpoint, notes []Note) {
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
		if n.Service == e.Service && n.ID == e.ID && valid.AsLabel(n.Message) != e.Reason {
			about += "; " + n.Message
		}
	}
	switch word := strings.TrimSuffix(string(e.Phase)+": "+e.Reason, ": "); {
	case e.Phase == PhaseRunning:
		x.pass("source", "%s", about)
	case e.live():
		x.pass("source", "%s; it was started since, though %s says that it is %s", about, e.Owner, word)
	default:
		x.stop("source", "it comes back by itself when "+e.Owner+" says that it is running", "%s, and says that it is %s", about, word)
	}
}

func (q inquiry) inStore(x *Explanation, s serviceView, e *endpoint) {
	name := e.name()
	if _, err := q.find(Selector{Service: e.Service, ID: e.ID}); err != nil {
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
	case !e.Target.IsValid():
		x.stop("store", "make its name resolve, or give it an IP address", "%s", reason)
	default:
		x.pass("store", "nobody has drained, stopped or held it; generation %d", e.Generation)
	}
}

func inState(state State, reason string) string {
	if strings.HasPrefix(reason, string(state)) {
		return "it is " + reason
	}
	return "it is " + string(state) + ": " + reason
}

func (q inquiry) inConfig(x *Explanation, s serviceView, e *endpoint, route Step) {
	switch own := definitions.Get(q, e.Service, e.Owner); {
	case s.definition == nil:
		x.stop("config", "lbctl why "+e.Service, "no definition of the service is in force")
	case !s.loaded:
		x.stop("config", "lbctl status", "the service waits for a reload: %s", q.report.HAProxy.PendingReload)
	case !route.OK:
		x.stop("config", "lbctl why "+e.Service, "no route leads to the service")
	case s.rivals[e] != nil:
		x.pass("config", "its address gets its traffic as %s", s.rivals[e].ID)
	case own != nil && own != s.definition && !own.Bare && !own.Service.sameSpec(s.definition.Service):
		x.pass("config", "it is in the service as %s defines it: the routes and settings from %s are ignored", s.definition.Owner, e.Owner)
	case e.Backup:
		x.pass("config", "it is a backup, and gets traffic only while no other can")
	default:
		x.pass("config", "it is the server %s/%s, at %s with weight %d", e.Service, e.Server, e.Target, e.Weight)
	}
}

func inHAProxy(x *Explanation, s serviceView, e *endpoint, g haproxy.ServerStats) {
	live := fmt.Sprintf("%s, with weight %d and %d in flight; %d sent since the last reload", g.Status, g.Weight, g.Open, g.Total)
	off := strings.HasPrefix(g.Status, "MAINT")
	if setAside := g.Weight == 0 && g.Limit == 1 && !off && e.live() && s.rivals[e] == nil; setAside {
		x.pass("haproxy", "it is %s; requests from before that reload fill its maxconn, so new ones go to the others", live)
	} else if out := off || strings.HasPrefix(g.Status, "DRAIN") || g.Weight == 0 && s.rivals[e] == nil; out && e.live() {
		x.stop("haproxy", "the audit repairs this within audit_interval; lbctl events shows it", "it is %s, which is not what is wanted", live)
	} else if out {
		x.stop("haproxy", "", "it is %s", live)
	} else {
		x.pass("haproxy", "it is %s", live)
	}
	if s.definition == nil {
		return
	}
	check := s.definition.Service.Health.check()
	switch {
	case check == nil:
		x.pass("health", "there is no check")
	case off:
		x.pass("health", "it is not checked while it is out")
	case strings.HasPrefix(g.Status, "UP "): // as in "UP 1/2"
		x.pass("health", "its last check failed, and it goes out if more do: %s", g.Check)
	case !strings.HasPrefix(g.Status, "DOWN"):
		x.pass("health", "its check passes: %s", cmp.Or(g.Check, "as of the last reload"))
	default:
		ip := e.Target.Addr().String()
		port := strconv.Itoa(cmp.Or(check.Port, int(e.Target.Port())))
		probe := "nc -vz " + ip + " " + port
		if check.Path != "" {
			probe = "curl -i " + escape.Shell("http://"+net.JoinHostPort(ip, port)+check.Path)
		}
		x.stop("health", "make this succeed on the balancer's machine: "+probe, "its check does not pass: %s", cmp.Or(g.Check, "it has not run yet"))
	}
}
