package lb

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/hashicorp/go-memdb"

	"github.com/lbctl/lbctl/drain"
)

// The store's tables. Their names, and the JSON of their rows, are the format of the state file.
const (
	endpoints    table[endpoint]    = "endpoints"
	definitions  table[definition]  = "definitions"
	claims       table[claim]       = "claims"
	holds        table[HoldStatus]  = "holds"
	certificates table[certificate] = "certificates"
	sources      table[sourceRow]   = "sources"
	settings     table[setup]       = "settings" // one row
	fleets       table[fleetRow]    = "fleet"    // one row, or none
)

// Their secondary indexes. All but the first two leave most rows out.
const (
	byOwner   = "owner"
	byService = "service"
	byDrain   = "drain"   // endpoints whose drain is under way
	byDebt    = "debt"    // endpoints that are owed a reload
	byDue     = "due"     // endpoints with a timer, soonest first
	byName    = "name"    // endpoints whose address is a host name
	bySplit   = "split"   // claims that are split between services
	byRefusal = "refusal" // definitions that HAProxy refused
)

func schema() *memdb.DBSchema {
	only := func(wanted func(*endpoint) bool) index[endpoint] {
		return func(e *endpoint) []byte {
			if !wanted(e) {
				return nil
			}
			return key(e.Service, e.ID, e.Owner)
		}
	}
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, t := range []*memdb.TableSchema{
		endpoints.schema(map[string]index[endpoint]{
			primary: func(e *endpoint) []byte { return key(e.Service, e.ID, e.Owner) },
			byDrain: only((*endpoint).draining),
			byDebt:  only(func(e *endpoint) bool { return e.Loaded < e.Generation }),
			byName:  only(func(e *endpoint) bool { return e.Named && !e.Removed }),
			byDue: func(e *endpoint) []byte {
				if e.Due.IsZero() {
					return nil
				}
				return key(fmt.Sprintf("%016x", e.Due.UnixNano()), e.Service, e.ID, e.Owner)
			},
		}),
		definitions.schema(map[string]index[definition]{
			primary: func(d *definition) []byte { return key(d.Service.Name, d.Owner) },
			byOwner: func(d *definition) []byte { return key(d.Owner, d.Service.Name) },
			byRefusal: func(d *definition) []byte {
				if d.Refused == nil {
					return nil
				}
				return key(d.Service.Name, d.Owner)
			},
		}),
		claims.schema(map[string]index[claim]{
			primary:   func(c *claim) []byte { return key(c.Listener, c.Key, c.Service) },
			byService: func(c *claim) []byte { return key(c.Service, c.Listener, c.Key) },
			bySplit: func(c *claim) []byte {
				if len(c.Route.Split) == 0 {
					return nil
				}
				return key(c.Service, c.Listener, c.Key)
			},
		}),
		certificates.schema(map[string]index[certificate]{
			primary: func(c *certificate) []byte { return key(c.Owner, c.Listener, c.Name) },
		}),
		holds.schema(map[string]index[HoldStatus]{
			primary: func(h *HoldStatus) []byte { return key(h.key()...) },
		}),
		sources.schema(map[string]index[sourceRow]{
			primary: func(s *sourceRow) []byte { return key(s.Name) },
		}),
		fleets.schema(map[string]index[fleetRow]{
			primary: func(*fleetRow) []byte { return key("") },
		}),
		settings.schema(map[string]index[setup]{
			primary: func(*setup) []byte { return key("") },
		}),
	} {
		schema.Tables[t.Name] = t
	}
	return schema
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
	unrest unrest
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

func (e *endpoint) name() string { return e.Service + "/" + e.ID }

func (e *endpoint) draining() bool {
	return e.Drain != nil && e.Drain.Outcome == drain.Pending
}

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

// A routeKey is one entry of a listener's map.
type routeKey struct {
	Listener string `json:"listener"`
	Key      string `json:"key"`
}

// A claim is a service's wish for a route. The earliest gets it.
type claim struct {
	routeKey
	Service string `json:"service"`
	Route   Route  `json:"route"`
	// Since and Order are when the claim was made, and its place among those of that revision.
	Since Revision `json:"since"`
	Order int      `json:"order"`
}
