package main

import (
	"fmt"
	"strings"
	"time"
)

// An operation is one row of the wide table. Its function does it once on a state, and is told how often it has.
type operation struct {
	title string
	// whole is whether it is about the whole state, and so may cost in proportion to that.
	whole bool
	// changes is whether its first round brings a service, and only the later ones change that.
	changes bool
	do      func(round int)
}

func changing(o operation) operation {
	o.changes = true
	return o
}

// A subject returns the operations on a state of some size, and a function that ends it.
type subject func(size int) (operations []operation, stop func())

// wide times every command, route, Go call and source on a state, and on one ten times as large.
func (b *bench) wide() {
	header("Operation", "On the small state", "On ten times that", "Ratio", "About")
	b.compareSizes("Services with rules and certificates", 200, b.daemonOfServices)
	b.compareSizes("Go, on the same", 200, b.controllerOfServices)
	b.compareSizes("Endpoints of one service", 1000, b.daemonOfOneService)
	b.compareSizes("Sources, by their services", 100, b.controllerOfSources)
	if urls, stop := b.startEtcd(); urls != nil {
		defer stop()
		onEtcd := func(size int) ([]operation, func()) { return b.fleetOfServices(size, urls) }
		b.compareSizes("Shared services of a fleet", 200, onEtcd)
	}
}

func (b *bench) compareSizes(title string, size int, start subject) {
	small, stopSmall := start(size)
	defer stopSmall()
	large, stopLarge := start(10 * size)
	defer stopLarge()
	time.Sleep(3 * time.Second) // for the background work of their starts

	printRow(fmt.Sprintf("**%s**", title), fmt.Sprint(size), fmt.Sprint(10*size), "", "")
	for i, o := range small {
		rounds, about, limit := 15, "one", 1.5
		if o.whole {
			rounds, about, limit = 3, "all", 15
		}
		if o.changes { // a service that HAProxy's files do not have yet need not wait for them
			o.do(rounds)
			large[i].do(rounds)
			time.Sleep(2 * time.Second)
		}
		times := inTurn(rounds, timed(o), timed(large[i]))
		growth := fmt.Sprintf("%.1fx", ratio(times[1], times[0]))
		if ratio(times[1], times[0]) > limit && times[1] > times[0]+noticeable {
			growth = "**" + growth + "**"
		}
		printRow(o.title, ms(times[0]), ms(times[1]), growth, about)
	}
}

// noticeable is the least difference that the table marks.
const noticeable = 200 * time.Microsecond

func timed(o operation) func(int) time.Duration {
	return func(round int) time.Duration {
		time.Sleep(30 * time.Millisecond)
		began := time.Now()
		o.do(round)
		return time.Since(began)
	}
}

// longName returns that of a service of the wide table.
func longName(service int) string {
	return fmt.Sprintf("team-%d.%s.%d", service%20, strings.Repeat("storefront-", 5)+"backend", service)
}

// ruledService returns the YAML of a service with a long name, ten endpoints, two routes and three rules.
func ruledService(service int, version string) string {
	const format = `  - name: %s
    health: {type: none}
    response_headers: {%s: %s}
    routes: [{host: %s}, {host: %[4]s, path: /admin, allow: [127.0.0.0/8], rate_limit: {requests: 100}}]
    endpoints:
`
	text := fmt.Sprintf(format, longName(service), versionHeader, version, host(service))
	for i := range perService {
		text += fmt.Sprintf("      - {id: e%d, address: %q, node: n%d}\n", i, endpoint{port: firstPort + i}.address(), service)
	}
	return text
}

func ruledServices(count int) string {
	var text strings.Builder
	text.WriteString("services:\n")
	for i := range count {
		text.WriteString(ruledService(i, "v0"))
	}
	return text.String()
}

// ruledConfig writes a config with so many of those services, each with a certificate.
func (b *bench) ruledConfig(p *process, size int) string {
	const format = "haproxy: {binary: %q}\nlisteners:\n  - {name: web, bind: %q}\n" +
		"  - {name: secure, bind: %q, protocol: https, certificates: [%q]}\n"
	text := fmt.Sprintf(format, b.haproxy, p.address, p.secureAddress, b.certificates(size)) + ruledServices(size)
	p.write("lbctl.yaml", text)
	return text
}
