package rules

import (
	"fmt"
	"strconv"
	"strings"
)

// Redirect answers with another URL. What it leaves zero is as the client had it.
type Redirect struct {
	Status       int
	Scheme, Host string
	Port         int
	Path         NewPath
}

// RedirectStatuses are the statuses that a [Redirect] can have.
var RedirectStatuses = []int{301, 302, 303, 307, 308}

func (d *draft) redirect(s Set) {
	if s.RedirectHTTPS {
		d.fields[fieldLocate] = "y"
		d.fields[fieldRedirectHTTPS] = "https"
	}
	r := s.Redirect
	if r == nil {
		return
	}
	d.fields[fieldLocate] = "y"
	d.fields[fieldStatus] = strconv.Itoa(r.Status)
	d.fields[fieldScheme] = r.Scheme
	d.fields[fieldHost] = r.Host
	if r.Port != 0 {
		d.fields[fieldPort] = fmt.Sprint(":", r.Port)
	}
}

// Location is where a redirect to HTTPS leads, once the [HostSteps] have run.
const Location = "https://%[var(txn.lbctl_https)]%[pathq]"

// A Step sets txn.lbctl_https to an expression, if that has a value and Test, which may be empty, holds.
type Step struct{ Expression, Test string }

// HostSteps find the host of a [Location], for an HTTPS port that is "" or has its colon. A client
// that used port 80 gets no port, since it has come through a port mapping or a proxy if ours is another.
// The name never comes from X-Forwarded-Host, which many proxies pass on as the client wrote it.
func HostSteps(port string) []Step {
	return []Step{
		{Expression: "req.fhdr(host)"},
		{Expression: `var(txn.lbctl_https),regsub(":[0-9]+$","")`, Test: "{ req.hdr(x-forwarded-port) -m str 80 }"},
		{Expression: `var(txn.lbctl_https),regsub(":80$",""),regsub(":[0-9]+$","` + port + `")`},
	}
}

const cameByHTTP = "!{ ssl_fc } !{ req.hdr(x-forwarded-proto) -i https }"

func (w *writer) redirectHTTPS() {
	for _, step := range HostSteps(w.HTTPSPort) {
		test := strings.TrimSpace(has(fieldLocate) + " " + cameByHTTP + " " + step.Test)
		w.request("set-var(txn.lbctl_https) '%s' if %s", step.Expression, test)
	}
	w.request("redirect location %s code 308 if %s %s", Location, has(fieldRedirectHTTPS), cameByHTTP)
}

// redirect keeps the client's port unless the scheme changes, and leaves out a port that is the scheme's own.
func (w *writer) redirect() {
	test := has(fieldStatus)
	leadsTo := func(scheme string) string { return fmt.Sprintf("{ %s -m str %s }", field(fieldScheme), scheme) }
	change := func(pattern, to, test string) {
		w.request(`set-var(txn.lbctl_site) 'var(txn.lbctl_site),regsub("%s","%s")' if %s`, pattern, to, test)
	}
	const port, wasHTTP = ":[0-9]*$", "{ var(txn.lbctl_https) -m found }"

	w.request("set-var(txn.lbctl_site) req.fhdr(host) if %s", test)
	w.request("set-var(txn.lbctl_site) var(txn.lbctl_https) if %s", leadsTo("https"))
	change(port, "", leadsTo("http")+" !"+wasHTTP+" || "+has(fieldPort))
	change(`^.*?(:[0-9]+)?$`, `\\1`, has(fieldHost))

	w.request("set-var(txn.lbctl_scheme) str(https) if %s", test)
	w.request("set-var(txn.lbctl_scheme) str(http) if %s", wasHTTP)
	w.request("set-var(txn.lbctl_scheme) %s if %s", field(fieldScheme), has(fieldScheme))
	w.request("set-var-fmt(txn.lbctl_site) %%[var(txn.lbctl_scheme)]://%%[%s]%%[var(txn.lbctl_site)]%%[%s] if %s",
		field(fieldHost), field(fieldPort), test)
	change("^(http:.*):80$", `\\1`, test)
	change("^(https:.*):443$", `\\1`, test)
	for _, status := range RedirectStatuses {
		w.request("redirect location %%[var(txn.lbctl_site)]%%[pathq] code %d if { %s -m str %[1]d }", status, field(fieldStatus))
	}
}
