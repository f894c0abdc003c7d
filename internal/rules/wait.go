package rules

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A service whose requests may wait for an endpoint has an entry of [ValueMap] with the time until which
// they do, or 0. The time is absolute, so neither a reload nor a controller that has died can extend it.
const waitSuffix = "|wait"

// Wait returns a service's entry. With the zero time, its requests do not wait at present.
func Wait(service string, until time.Time) Part {
	value := "0"
	if !until.IsZero() {
		value = strconv.FormatInt(until.UnixMilli(), 10)
	}
	return single(service+waitSuffix+value, WaitEntry(service), value)
}

// WaitEntry names it.
func WaitEntry(service string) Entry { return Entry{Map: ValueMap, Key: service + waitSuffix} }

// ParseWait reads an entry that has a time.
func ParseWait(e Entry, value string) (service string, until time.Time, ok bool) {
	milliseconds, _ := strconv.ParseInt(value, 10, 64)
	return strings.TrimSuffix(e.Key, waitSuffix), time.UnixMilli(milliseconds), e.IsWait() && milliseconds > 0
}

// IsWait reports whether it is such an entry.
func (e Entry) IsWait() bool { return e.Map == ValueMap && strings.HasSuffix(e.Key, waitSuffix) }

// HasWaited holds for a request that has. It must then be handed off, to be routed anew by the current worker.
const HasWaited = "{ var(txn.lbctl_waited) -m found }"

// CensusVariable begins the name of each thread's, which has "MILLISECONDS SERVICE COUNT ..." for the requests that wait.
const CensusVariable = "proc.lbctl_waiting"

// AddCensus adds the counts in such a value. It is renewed only while some wait, so one that is old counts for nothing.
func AddCensus(counts map[string]int, value string, now time.Time) {
	stamp, rest, _ := strings.Cut(value, " ")
	milliseconds, _ := strconv.ParseInt(stamp, 10, 64)
	if now.Sub(time.UnixMilli(milliseconds)) > time.Second {
		return
	}
	for fields := strings.Fields(rest); len(fields) > 1; fields = fields[2:] {
		n, _ := strconv.Atoi(fields[1])
		counts[fields[0]] += n
	}
}

// ScriptLoaded is the variable of the environment that is 1 if the config has loaded [Script].
const ScriptLoaded = "LBCTL_SCRIPT"

// wait writes the lines that let a request wait, once its route is known.
// In TCP mode they wait only for as long as the frontend's inspect-delay.
func (w *writer) wait() {
	w.comment("A request waits here while its service has lost its last endpoint. It is then handed off, to be routed anew.")
	w.callWait()
}

func (w *writer) callWait() {
	waits := w.waits()
	w.line(`.if "${%s-0}"`, ScriptLoaded)
	w.request("lua.lbctl_wait if %s", waits)
	w.line(".endif")
}

// NeedStandIn is in the shape of a frontend whose requests can go to a stand-in, and wait there.
const NeedStandIn = "stand_in"

// StandIns returns a part that keeps the lines for that in some listeners.
func StandIns(listeners []string) Part {
	p := Part{ID: NeedStandIn, Entries: func() map[Entry]string { return nil }}
	for _, name := range listeners {
		p.Needs = append(p.Needs, Need{Section: ListenerSection(name), Name: NeedStandIn})
	}
	return p
}

// ServiceID is a format for a request's service, as the value of a route with no rules.
const ServiceID = "%[var(" + serviceVariable + ")]" + plainEnd

// askPath, with a service's name after it, asks the current worker until when that service's requests wait.
const askPath = "/lbctl-wait/"

// WaitAgain returns the lines of a private frontend whose requests name their services by a [ServiceID].
// It also tells old workers, which name none, how long to keep the requests that wait in them.
func (f Frontend) WaitAgain() []string {
	w := f.writer()
	deadline := fmt.Sprintf("%%[path,field(3,/),concat(%s),map(%s,0)]", waitSuffix, w.path(ValueMap))
	w.request("return status 200 content-type text/plain lf-string '%s' if { path_beg %s } !{ fc_pp_unique_id -m found }",
		deadline, askPath)
	w.request("set-var(%s) fc_pp_unique_id", routeVariable)
	f.park(w)
	w.callWait()
	return w.lines
}

// waits returns the condition that the route's first service has requests wait at present.
func (w *writer) waits() string {
	return w.acl("waits", w.isWaiting("var("+routeVariable+"),field(1,/)"))
}

// isWaiting returns a test, given an expression for a service.
func (w *writer) isWaiting(service string) string {
	return fmt.Sprintf("'%s,concat(%s),map(%s)' -m len gt 1", service, waitSuffix, w.path(ValueMap))
}

const answersSuffix = "|answers"

// Answers returns the entry of a service whose own rules answer every request, so that it needs no endpoint.
func Answers(service string) Part {
	return single(service+answersSuffix, Entry{Map: ValueMap, Key: service + answersSuffix}, "yes")
}

// answersAll returns a test for that entry, given an expression for a service.
func (w *writer) answersAll(service string) string {
	return fmt.Sprintf("'%s,concat(%s),map(%s)' -m found", service, answersSuffix, w.path(ValueMap))
}
