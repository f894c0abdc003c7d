package lb

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/table"
)

// The store's tables. Their names, and the JSON of their rows, are the format of the state file.
var (
	endpoints = table.New("endpoints", map[string]table.Index[endpoint]{
		primary:         endpointKey,
		byDrain:         table.Where(endpointKey, (*endpoint).draining),
		byPendingReload: table.Where(endpointKey, (*endpoint).awaitsReload),
		byHostName:      table.Where(endpointKey, (*endpoint).followsName),
		byTimer:         timerKey,
	})
	definitions = table.New("definitions", map[string]table.Index[definition]{
		primary:   definitionKey,
		byOwner:   func(d *definition) []byte { return table.Key(d.Owner, d.Service.Name) },
		byRefusal: table.Where(definitionKey, func(d *definition) bool { return d.Refused != nil }),
	})
	claims = table.New("claims", map[string]table.Index[claim]{
		primary:   func(c *claim) []byte { return table.Key(c.Listener, c.Key, c.Service) },
		byService: claimantKey,
		bySplit:   table.Where(claimantKey, func(c *claim) bool { return len(c.Route.Split) > 0 }),
	})
	certificates = table.New("certificates", map[string]table.Index[certificate]{
		primary: func(c *certificate) []byte { return table.Key(c.Owner, c.Listener, c.Name) },
	})
	holds = table.New("holds", map[string]table.Index[HoldStatus]{
		primary: func(h *HoldStatus) []byte { return table.Key(h.key()...) },
	})
	sources = table.New("sources", map[string]table.Index[sourceRow]{
		primary: func(s *sourceRow) []byte { return table.Key(s.Name) },
	})
	// settings has one row, and fleets has one or none.
	settings = table.New("settings", map[string]table.Index[setup]{
		primary: func(*setup) []byte { return table.Key("") },
	})
	fleets = table.New("fleet", map[string]table.Index[fleetRow]{
		primary: func(*fleetRow) []byte { return table.Key("") },
	})
)

// The indexes. All but the first three leave most rows out.
const (
	primary         = table.Primary
	byOwner         = "owner"
	byService       = "service"
	byDrain         = "drain"   // endpoints whose drain is under way
	byPendingReload = "reload"  // endpoints whose re-add still awaits its forced reload
	byTimer         = "timer"   // endpoints with a timer, soonest first
	byHostName      = "name"    // endpoints whose address is a host name
	bySplit         = "split"   // claims that are split between services
	byRefusal       = "refusal" // definitions that HAProxy refused
)

func openTables() *table.DB {
	return table.Open(endpoints, definitions, claims, certificates, holds, sources, settings, fleets)
}

func endpointKey(e *endpoint) []byte     { return table.Key(e.Service, e.ID, e.Owner) }
func definitionKey(d *definition) []byte { return table.Key(d.Service.Name, d.Owner) }
func claimantKey(c *claim) []byte        { return table.Key(c.Service, c.Listener, c.Key) }

func timerKey(e *endpoint) []byte {
	if e.Due.IsZero() {
		return nil
	}
	return table.Key(fmt.Sprintf("%016x", e.Due.UnixNano()), e.Service, e.ID, e.Owner)
}

// An endpoint is what is known of one (service, id, owner).
type endpoint struct {
	Service string `json:"service"`
	Owner   string `json:"owner"`
	Endpoint
	// Reported is the run that the owner's last snapshot named. An event may have named a later one.
	Reported string `json:"reported,omitempty"`
	// Lapsed is whether its owner has called this generation running, and then unready.
	Lapsed bool `json:"lapsed,omitempty"`

	// Server is HAProxy's name for it, and Target is where HAProxy connects.
	Server string         `json:"server"`
	Target netip.AddrPort `json:"target,omitzero"`
	// Named is whether Address has a host name, and Unresolved is why it has no Target.
	Named      bool   `json:"named,omitempty"`
	Unresolved string `json:"unresolved,omitempty"`
	// Claimed is when it last showed that Target is its own.
	Claimed Revision `json:"claimed"`
	// Began is the time of that: of its add, its last re-add, or its move.
	Began time.Time `json:"began"`

	// Generation rises at each re-add. A reload is forced until Loaded has
	// caught up, so neither a batch that nets to nothing nor a failed reload can lose one.
	Generation uint64 `json:"generation"`
	Loaded     uint64 `json:"loaded"`

	Stopped bool `json:"stopped,omitempty"`
	// Removed rows stay for RejoinAfter, so that an add in that time is seen as a re-add.
	Removed bool `json:"removed,omitempty"`
	// Drain is set from the start of a drain until the endpoint comes back.
	Drain *drain.Drain `json:"drain,omitempty"`
	Cut   bool         `json:"cut,omitempty"`
	// Hold is the hold that covers it.
	Hold *HoldStatus `json:"-"`
	// Due is when a drained endpoint rejoins, or a removed one is forgotten.
	Due time.Time `json:"due,omitzero"`

	// Since and By are the time and the caller of the last change to its state.
	Since time.Time `json:"since"`
	By    string    `json:"by,omitempty"`

	Health health `json:"-"`
	flaps  flapCounter
}

// health is what HAProxy's checks have shown since the endpoint last entered rotation.
type health uint8

const (
	unproven health = iota
	passing
	failing
)

// ownerSeparator joins an id and an owner, in the name of a server whose id another owner had first.
const ownerSeparator = "::"

// idOf returns the id in the name of a server.
func idOf(server string) string {
	id, _, _ := strings.Cut(server, ownerSeparator)
	return id
}

func (e *endpoint) name() string { return e.Service + "/" + e.ID }

func (e *endpoint) draining() bool {
	return e.Drain != nil && e.Drain.Outcome == drain.Pending
}

// awaitsReload reports whether a re-add of it has yet to get its forced reload.
func (e *endpoint) awaitsReload() bool { return e.Loaded < e.Generation }

func (e *endpoint) followsName() bool { return e.Named && !e.Removed }

// live reports whether the endpoint should get traffic, if it is healthy.
func (e *endpoint) live() bool {
	return !e.Stopped && !e.Removed && e.Drain == nil && e.Hold == nil && e.Phase != PhaseUnready
}

// enabled reports whether it may get any traffic at all, if only from sticky clients.
func (e *endpoint) enabled() bool {
	return e.live() || e.draining() && !e.Drain.Closed
}

// A sourceRow says that an owner is a source, so that its rows can go when it leaves the config.
type sourceRow struct {
	Name string `json:"name"`
}
