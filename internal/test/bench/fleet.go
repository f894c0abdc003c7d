package main

import (
	"fmt"
	"slices"
)

// Endpoints are ports of one HAProxy that answers with the port. Each service
// starts with the first ten, and added endpoints get the next ten.
const (
	backendIP  = "127.77.0.1"
	firstPort  = 21000
	perService = 10
	addedPort  = firstPort + perService
)

type endpoint struct {
	id   string
	port int
}

func (e endpoint) address() string { return fmt.Sprintf("%s:%d", backendIP, e.port) }

var firstEndpoint = endpoint{port: firstPort}.address()

var lastID int

func newEndpoint(port int) endpoint {
	lastID++
	return endpoint{id: fmt.Sprint("n", lastID), port: port}
}

// versionHeader is the response header that a service's rule sets.
const versionHeader = "X-Version"

type service struct {
	endpoints []endpoint
	// version is the value of its versionHeader. Without one it has no rule.
	version string
}

// A fleet is the services. Service i is named si, and has the host si.test.
type fleet []service

func newFleet(endpoints int) fleet {
	f := make(fleet, endpoints/perService)
	for i := range f {
		for j := range perService {
			f[i].endpoints = append(f[i].endpoints, endpoint{id: fmt.Sprint("e", j), port: firstPort + j})
		}
	}
	return f
}

func host(service int) string { return fmt.Sprintf("s%d.test", service) }

// A change adds or removes one endpoint or, with a version, changes a rule. One for the service past the last creates it.
type change struct {
	service int
	endpoint
	remove  bool
	version string
}

func (f *fleet) apply(changes []change) {
	for _, c := range changes {
		if c.service == len(*f) {
			*f = append(*f, service{})
		}
		s := &(*f)[c.service]
		switch {
		case c.version != "":
			s.version = c.version
		case c.remove:
			s.endpoints = slices.DeleteFunc(s.endpoints, func(e endpoint) bool { return e == c.endpoint })
		default:
			s.endpoints = append(s.endpoints, c.endpoint)
		}
	}
}

func (b *bench) startBackends() *process {
	p := b.newProcess()
	p.address = firstEndpoint
	p.write("haproxy.cfg", fmt.Sprintf(`global
  nbthread 1
frontend backends
  mode http
  timeout client 5m
  bind %s-%d
  http-request return status 200 content-type text/plain lf-string %%[dst_port]
`, p.address, addedPort+perService))
	b.launch(p, b.haproxy, "-db", "-f", p.path("haproxy.cfg"))
	p.awaitService(0)
	return p
}
