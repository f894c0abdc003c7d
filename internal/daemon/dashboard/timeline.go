package dashboard

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// A timeline is what is known of one endpoint's past.
type timeline struct {
	// Spans each last until the next. What came before the first is not known, and nor is one with no state.
	Spans  []span `json:"spans"`
	Readds []mark `json:"readds"`
}

type span struct {
	From  time.Time `json:"from"`
	State lb.State  `json:"state"`
}

type mark struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// maxMarks bounds each list of a timeline.
const maxMarks = 30

func lastOf[T any](all []T) []T { return append([]T{}, all[max(len(all)-maxMarks, 0):]...) }

// past has the records that this daemon has made. An older one says nothing of the time in which no lbctl ran.
type past struct {
	started time.Time
	records map[lb.Selector][]lb.Record
	// placeHolds are the records of those on a node or an address, which name no endpoint.
	placeHolds []lb.Record
	reloads    []mark
	checked    set.Set[string]
}

func newPast(history []lb.Record, started time.Time, services []lb.ServiceStatus) past {
	p := past{started: started, records: map[lb.Selector][]lb.Record{}}
	for _, r := range history {
		switch {
		case r.Time.Before(started):
		case r.Kind == lb.KindReloaded, r.Kind == lb.KindStarted, r.Kind == lb.KindStopped && r.ID == "": // HAProxy's own
			p.reloads = append(p.reloads, mark{At: r.Time, Text: r.String()})
		case r.ID != "":
			key := lb.Selector{Service: r.Service, ID: r.ID, Owner: r.Owner}
			p.records[key] = append(p.records[key], r)
		case r.Kind == lb.KindHeld || r.Kind == lb.KindReleased:
			p.placeHolds = append(p.placeHolds, r)
		}
	}
	p.reloads = lastOf(p.reloads)
	for _, s := range services {
		if s.Checked {
			p.checked.Add(s.Name)
		}
	}
	return p
}

func (p past) recordsOf(e lb.EndpointStatus) []lb.Record {
	records := slices.Clone(p.records[e.Selector()])
	for _, r := range p.placeHolds {
		if r.Message == (lb.Selector{Node: e.Node}).String() || r.Message == (lb.Selector{Address: hostOf(e)}).String() {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b lb.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return records
}

func (p past) timelineOf(e lb.EndpointStatus) timeline {
	var t timeline
	replay := replay{checked: p.checked.Has(e.Service)}
	for _, r := range p.recordsOf(e) {
		if replay.take(r.Kind) {
			t.Spans = append(t.Spans, span{From: r.Time, State: replay.state()})
		}
		if r.Kind == lb.KindReadded {
			t.Readds = append(t.Readds, mark{At: r.Time, Text: r.String()})
		}
	}

	// The present state is certain, and has the last word.
	since := slices.MaxFunc([]time.Time{e.Since, p.started}, time.Time.Compare)
	t.Spans = slices.DeleteFunc(t.Spans, func(s span) bool { return !s.From.Before(since) })
	t.Spans = append(t.Spans, span{From: since, State: e.State})
	return timeline{Spans: lastOf(t.Spans), Readds: lastOf(t.Readds)}
}

// beginnings has the first span that was shown of some endpoints. One that was there before this daemon has no record
// of that state, so it would be lost at its first change. The zero value is ready, and it is safe for concurrent use.
type beginnings struct {
	mu    sync.Mutex
	first map[lb.Selector]span
}

func (b *beginnings) extend(e lb.Selector, t timeline) timeline {
	const most = 10_000
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.first == nil || len(b.first) >= most {
		b.first = map[lb.Selector]span{}
	}
	switch first, known := b.first[e]; {
	case !known:
		b.first[e] = t.Spans[0]
	case first.From.Before(t.Spans[0].From) && len(t.Spans) < maxMarks:
		t.Spans = slices.Insert(t.Spans, 0, first)
	}
	return t
}

// A replay follows one endpoint's state through its records.
type replay struct {
	checked bool
	holds   int
	// unheld is the state that it would have with no hold.
	unheld lb.State
}

var stateAfter = map[lb.Kind]lb.State{
	lb.KindUp:       lb.Serving,
	lb.KindDown:     lb.Down,
	lb.KindUnready:  lb.Down,
	lb.KindDraining: lb.Draining,
	lb.KindDrained:  lb.Drained,
	lb.KindStopped:  lb.Stopped,
	lb.KindRemoved:  "",
}

// take reports whether a record bears on the state.
func (r *replay) take(kind lb.Kind) bool {
	entering := lb.Serving
	if r.checked {
		entering = lb.Starting
	}
	switch state, known := stateAfter[kind]; {
	case kind == lb.KindHeld:
		r.holds++
	case kind == lb.KindReleased:
		r.holds = max(r.holds-1, 0)
		if r.unheld != lb.Stopped {
			r.unheld = entering
		}
	case kind == lb.KindAdded, kind == lb.KindReadded, kind == lb.KindReady:
		r.unheld = entering
	case kind == lb.KindUnready && r.unheld == lb.Starting:
	case known:
		r.unheld = state
	default:
		return false
	}
	return true
}

func (r *replay) state() lb.State {
	if r.holds > 0 && r.unheld != lb.Draining {
		return lb.Held
	}
	return r.unheld
}
