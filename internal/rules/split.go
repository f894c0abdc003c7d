package rules

import (
	"fmt"
	"strings"
)

// MaxShares is the most services that one route can be split between.
const MaxShares = 8

// dieSides is how many outcomes the roll has that picks a side of a split.
const dieSides = 10000

// Split returns the value that shares a route between the values for some services, by their weights.
// In "A|B|1000|C|1500", B takes a roll of the die below 1000, C one below 1500, and A the rest.
// One entry holds it all, so a change is atomic.
func Split(shares []string, weights []int) string {
	total, sum := 0, 0
	for _, weight := range weights {
		total += weight
	}
	value := shares[0]
	for i := 1; i < len(shares); i++ {
		sum += weights[i]
		value += fmt.Sprintf("|%s|%d", shares[i], sum*dieSides/max(total, 1))
	}
	return value
}

func splitNeed(shares int) string { return fmt.Sprint("split:", shares) }

// StickyCookie returns the entry that says that a cookie's value leads to an endpoint of a service.
func StickyCookie(service, value string) Part {
	key := value + "|" + service
	return single(key, Entry{Map: ValueMap, Key: key}, "sticks")
}

// UseBackend returns the lines that pick the backend. The share of a service that cannot serve goes to the next that can.
func (f Frontend) UseBackend() []string {
	w := f.writer()
	route := "var(" + routeVariable + ")"
	whole := fmt.Sprintf("use_backend '%%[%s,field(1,/)%s]'", route, f.toBackend())
	shares := 1
	for f.Shape.Has(splitNeed(shares + 1)) {
		shares++
	}
	if shares == 1 {
		return []string{whole}
	}

	w.comment("A split rolls a die. The share of a service that cannot serve goes to the next that can.")
	roll := fmt.Sprintf("{ rand(%d),set-var(txn.lbctl_roll) -m found }", dieSides)
	w.line("%s if !{ %s -m sub | } || !%s", whole, route, roll)
	share := func(n int) string { return fmt.Sprintf("%s,field(%d,|)", route, max(2*n, 1)) }
	canServe := func(n int) string { // it also leaves the share's service in its variable
		name := fmt.Sprint("share_", n+1)
		serves := w.acl(name+"_serves", fmt.Sprintf("'%s,field(1,/)%s,nbsrv' -m int gt 0", share(n), f.toBackend()))
		return serves + " !" + w.acl(name+"_waits", w.isWaiting(share(n)+",field(1,/)"))
	}
	use := func(n int, tests ...string) {
		const format = "use_backend '%%[%s,set-var(%s),field(1,/)%s]' if %s"
		w.line(format, share(n), routeVariable, f.toBackend(), strings.Join(tests, " || "))
	}
	useIfAble := func(n int, test string) {
		serves := canServe(n)
		use(n, test+serves, test+w.acl(fmt.Sprint("share_", n+1, "_answers"), w.answersAll(share(n)+",field(1,/)")))
	}

	if !w.TCP {
		w.comment("A client that has the sticky cookie of an endpoint stays on that side.")
		const anyCookie = "'req.cook(),concat(|,%s),map(%s,no)' -m str sticks" // with no default, a miss ends the search
		sticks := w.acl("sticks", fmt.Sprintf(anyCookie, serviceVariable, w.path(ValueMap)))
		for n := range shares {
			use(n, canServe(n)+" "+sticks)
		}
	}
	for n := 1; n < shares; n++ {
		rolled := fmt.Sprintf("%s,field(%d,|),sub(txn.lbctl_roll) -m int gt 0", route, 2*n+1)
		useIfAble(n, w.acl(fmt.Sprint("share_", n+1, "_rolled"), rolled)+" ")
	}
	for n := range shares {
		useIfAble(n, "")
	}
	w.line("use_backend '%%[%s,field(1,|),set-var(%s),field(1,/)%s]'", route, routeVariable, f.toBackend())
	return w.lines
}
