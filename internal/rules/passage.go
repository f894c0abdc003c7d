package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
	"time"
)

// Request is a request as the routes and rules see it.
type Request struct {
	// Scheme is http or https, and Authority is the Host header. Path and Query are spelt as they were sent.
	Method, Scheme, Authority, Path, Query string
	Header                                 textproto.MIMEHeader
	// Client is not valid if nobody has said where the request is from.
	Client netip.Addr
	// BodySize is negative if the request does not state it.
	BodySize int64

	// withEscapedSlashes is the second reading of the path, in a request that [Request.AsRead] has made.
	withEscapedSlashes string
}

// target returns the path with the query.
func (r Request) target() string {
	if r.Query == "" {
		return r.Path
	}
	return r.Path + "?" + r.Query
}

// A World has what the rules cannot tell from a request alone.
type World interface {
	// Count notes a request, and returns how many have had its key in a period that the first of them began.
	Count(key string, period time.Duration) int
	// Knows reports whether a name and a password fit a line of an htpasswd file.
	Knows(line, name, password string) bool
	// Ask returns a verifier's answer to some headers.
	Ask(v Verifier, question textproto.MIMEHeader) (status int, answer textproto.MIMEHeader)
}

// A Passage does to one request in Go what the lines do in HAProxy, and tells of each step.
type Passage struct {
	// Request is changed as the rules change it.
	Request
	// World is nil to leave those questions open, and go on as if the request had passed.
	World World
	// HTTPSPort is as in [Section].
	HTTPSPort string

	// Status is that of HAProxy's own answer, or 0 if the request goes on.
	Status int
	// Response has the headers that the rules give the response, and Body is the body of a fixed answer.
	Response textproto.MIMEHeader
	Body     string
	Steps    []Step

	// set has the rules that are being applied, and isFace is whether the guard applies them.
	set    Set
	isFace bool
	// counted has the limits that have counted the request.
	counted []limit
	// granted has the names of the headers that a verifier has set, and last the changes to the response that come last.
	granted []string
	last    []func()
}

// A Step is what one rule does, in words.
type Step struct {
	Detail string
	// Cure is set if the rule refuses the request. Outcome is set if it does anything else but let the request pass.
	Cure, Outcome string
}

// Follow applies the restrictions that the guard has found, and then the rules of the request's own route.
func (p *Passage) Follow(guard Guard, own Set) {
	p.Response = textproto.MIMEHeader{}
	switch {
	case guard.Unreadable:
		p.refuse(403, "send the path without dot segments", "servers read the path in too many ways, so the answer is 403")
	case guard.Route == "":
	case own.cors() != nil && p.isPreflight():
		p.apply(guard.Set.allowListsAlone(), true)
	default:
		p.tell("a server could take it for %s, so the restrictions of that route apply too", guard.Route)
		p.apply(guard.Set, true)
	}
	p.apply(own, false)
	for _, change := range p.last {
		change()
	}
}

func (p *Passage) apply(s Set, isFace bool) {
	p.set, p.isFace = s, isFace
	for _, k := range kinds {
		if p.Status == 0 {
			first := len(p.Steps)
			k.apply(p)
			p.nameRuleSets(k, p.Steps[first:])
		}
	}
}

// nameRuleSets ends the steps of one kind of rule with the sets that have such a rule.
func (p *Passage) nameRuleSets(k kind, steps []Step) {
	var names []string
	for _, l := range p.set.Layers {
		if l.RuleSet != "" && len(steps) > 0 && k.isIn(l) && !slices.Contains(names, l.RuleSet) {
			names = append(names, l.RuleSet)
		}
	}
	for i := range steps {
		if len(names) > 0 {
			steps[i].Detail += " (rule set " + strings.Join(names, "; ") + ")"
		}
	}
}

func (p *Passage) tell(format string, args ...any) {
	p.Steps = append(p.Steps, Step{Detail: fmt.Sprintf(format, args...)})
}

// qualify says how the last step bears on the outcome.
func (p *Passage) qualify(format string, args ...any) {
	p.Steps[len(p.Steps)-1].Outcome = fmt.Sprintf(format, args...)
}

func (p *Passage) refuse(status int, cure, format string, args ...any) {
	p.Status = status
	p.Steps = append(p.Steps, Step{Detail: fmt.Sprintf(format, args...), Cure: cure})
}

// countedAs returns the client as a limit counts it. An IPv6 client has all of a /64.
func (p *Passage) countedAs() string {
	network, _ := p.Client.Unmap().Prefix(min(p.Client.Unmap().BitLen(), 64))
	return network.String()
}

func (p *Passage) header(name, otherwise string) string { return cmp.Or(p.Header.Get(name), otherwise) }
