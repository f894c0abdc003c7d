package ingress

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// This file has the hosts whose TLS is not ended on the usual listener. Both kinds need one that routes by
// the server name alone. From there a host's connections go to its pods, or to a listener that asks for certificates.

func (d *draft) passingListener() (lb.Listener, bool) { return d.firstListener(lb.SNI) }

func (d *draft) firstListener(protocol lb.Protocol) (lb.Listener, bool) {
	for _, l := range d.Listeners {
		if l.Protocol == protocol {
			return l, true
		}
	}
	return lb.Listener{}, false
}

// elsewhere is the route for such a host on the usual listeners, where a client can come by giving another server name.
func elsewhere(host string) lb.Route {
	misdirected := &lb.Respond{Status: http.StatusMisdirectedRequest}
	return lb.Route{Host: host, Rules: lb.Rules{RedirectHTTPS: true, Respond: misdirected}}
}

func (d *draft) addPassthrough(p *path) {
	e := p.entry
	all, _ := e.rules()
	if all.BasicAuth != nil || all.ForwardAuth != nil || all.RateLimit != nil || !p.isRoot() {
		d.reject(e, p.String(), errors.New("with ssl-passthrough no request is seen, so there can be no path, password or rate"))
		e.closed = true
	}
	if e.closed || p.site.closer != nil || p.site.certAsker != nil || p.Backend.Service == nil {
		e.closed = true
		d.addPath(p)
		return
	}
	passing, _ := d.passingListener()
	home, _ := d.backendFor(e, e.Namespace, *p.Backend.Service, lb.Service{Protocol: lb.TCP})
	e.Services = append(e.Services, home.Name)
	through := lb.Route{Listener: passing.Name, Host: p.site.host, Rules: lb.Rules{Allow: all.Allow, Deny: all.Deny}}
	if err := d.put(e, answering(e.Namespace), elsewhere(p.site.host)); err != nil {
		d.reject(e, p.String(), err)
		return
	}
	home.Routes = []lb.Route{through}
	d.Add("the Ingress "+keyOf(e), home)
}

// verifyingPrefix begins the name of each listener that asks for certificates, and of the service that leads to it.
const verifyingPrefix = "tls_"

// verifyingPort is theirs. Each has a loopback address of its own.
const verifyingPort = 8441

func verifyingName(e *entry) string {
	return verifyingPrefix + e.Namespace + "." + e.nginx.ClientSecret
}

func (d *draft) addVerifyingListeners() {
	passing, _ := d.passingListener()
	usual, _ := d.firstListener(lb.HTTPS)
	shared := slices.Clone(d.Certificates)
	for _, host := range slices.Sorted(maps.Keys(d.sites)) {
		e := d.sites[host].certAsker
		if e == nil {
			continue
		}
		d.reach.Verifying = append(d.reach.Verifying, e.Namespace)
		name := verifyingName(e)
		hash := sha256.Sum256([]byte(name + " " + passing.Bind))
		bind := fmt.Sprintf("127.%d.%d.%d:%d", 128|hash[0], hash[1], 1+hash[2]%250, verifyingPort)
		door := lb.Service{Name: name, Protocol: lb.TCP, SendProxy: 2, Routes: []lb.Route{{Listener: passing.Name, Host: host}}}
		if !d.Has(name) {
			door.Endpoints = []lb.Endpoint{{ID: "listener", Address: bind}}
			d.Snapshot.Listeners = append(d.Snapshot.Listeners, lb.Listener{
				Name: name, Bind: bind, Protocol: lb.HTTPS, AcceptProxy: true, ClientCA: e.nginx.ClientCA,
				StrictForwarding: usual.StrictForwarding, HSTS: usual.HSTS, ServerHeader: usual.ServerHeader,
			})
			for _, c := range shared {
				if strings.HasPrefix(c.Name, e.Namespace+"/") {
					c.Listener = name
					d.Certificates = append(d.Certificates, c)
				}
			}
		}
		d.Add("the host "+host, door)

		outside := answering(e.Namespace)
		outside.Routes = []lb.Route{elsewhere(host)}
		d.Add("the host "+host, outside)
	}
}
