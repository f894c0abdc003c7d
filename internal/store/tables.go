package store

import (
	"fmt"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/table"
	"github.com/lbctl/lbctl/lb/spec"
)

// The store's tables. Their names, and the JSON of their rows, are the format of the state file.
var (
	endpoints = table.Group(table.New("endpoints", map[string]table.Index[Endpoint]{
		primary:         endpointKey,
		byDrain:         table.Where(endpointKey, (*Endpoint).Draining),
		byPendingReload: table.Where(endpointKey, (*Endpoint).awaitsReload),
		byHostName:      table.Where(endpointKey, (*Endpoint).followsName),
		byEjection:      table.Where(endpointKey, (*Endpoint).Ejected),
		byTimer:         timerKey,
	}).With(byPlace, placeKeys), endpointFields)
	definitions = table.New("definitions", map[string]table.Index[Definition]{
		primary:     definitionKey,
		byOwner:     func(d *Definition) []byte { return table.Key(d.Owner, d.Service.Name) },
		byRefusal:   table.Where(definitionKey, func(d *Definition) bool { return d.Refused != nil }),
		byLoginHost: table.Where(definitionKey, func(d *Definition) bool { return len(loginHostsOf(d.Service.AllRules())) > 0 }),
		byExisting:  table.Where(definitionKey, func(d *Definition) bool { return d.Service.IsExisting() }),
	})
	claims = table.New("claims", map[string]table.Index[Claim]{
		primary:           claimKey,
		byService:         claimantKey,
		byAge:             ageKey,
		bySite:            siteKey,
		byWideRestriction: table.Where(claimKey, func(c *Claim) bool { return c.Restricted && c.IsWide() }),
	}).With(byShare, shareKeys)
	certificates = table.New("certificates", map[string]table.Index[certificate]{
		primary: certificateKey,
	}).With(byHost, hostKeys).With(byDate, dateKeys)
	holds = table.New("holds", map[string]table.Index[spec.HoldStatus]{
		primary: func(h *spec.HoldStatus) []byte { return table.Key(holdKey(h.Selector)...) },
	})
	overrides = table.New("overrides", map[string]table.Index[storedOverride]{
		primary: func(o *storedOverride) []byte { return table.Key(o.Service) },
	})
	trials = table.New("trials", map[string]table.Index[Trial]{
		primary: func(t *Trial) []byte { return table.Key(t.Service) },
	})
	releases = table.New("releases", map[string]table.Index[replica.Releases]{
		primary: func(r *replica.Releases) []byte { return table.Key(r.Service) },
	})
	sources = table.New("sources", map[string]table.Index[sourceRow]{
		primary: func(s *sourceRow) []byte { return table.Key(s.Name) },
	})
	acmeAccounts = table.New("acme-accounts", map[string]table.Index[acmeAccount]{
		primary: func(a *acmeAccount) []byte { return table.Key(a.Directory) },
	})
	acmeHosts = table.New("acme-hosts", map[string]table.Index[acmeHost]{
		primary:   acmeHostKey,
		byRecord:  table.Where(acmeHostKey, func(h *acmeHost) bool { return len(h.Records) > 0 }),
		byFailure: table.Where(acmeHostKey, func(h *acmeHost) bool { return h.Error != "" }),
	})
	// settings has one row, and fleets has one or none.
	settings = table.New("settings", map[string]table.Index[Setup]{
		primary: func(*Setup) []byte { return table.Key("") },
	})
	fleets = table.New("fleet", map[string]table.Index[fleetRow]{
		primary: func(*fleetRow) []byte { return table.Key("") },
	})
	suspects = table.New("suspects", map[string]table.Index[suspect]{
		primary: func(s *suspect) []byte { return table.Key(s.service) },
	}).Derived()
)

// The indexes. All but the first six leave most rows out.
const (
	primary           = table.Primary
	byOwner           = "owner"
	byService         = "service"
	byAge             = "age"      // the claims on each entry, oldest first
	byHost            = "host"     // certificates, under each name that they serve
	byDate            = "date"     // certificates, in the order in which they are out of date: see certificates_find.go
	byPlace           = "place"    // endpoints that are present, under their node and their IP address: see places.go
	byDrain           = "drain"    // endpoints whose drain is under way
	byPendingReload   = "reload"   // endpoints whose re-add still awaits its forced reload
	byEjection        = "ejection" // endpoints that are ejected
	byTimer           = "timer"    // endpoints with a timer, soonest first
	byHostName        = "name"     // endpoints whose address is a host name
	byShare           = "share"    // claims that are split, under each service that gets a share
	bySite            = "site"     // claims that are special or restricted, by their host
	byWideRestriction = "wide"     // restricted claims whose host stands for more than one name
	byRefusal         = "refusal"  // definitions that HAProxy refused
	byLoginHost       = "login"    // definitions with a host name in the URL of a forward_auth
	byExisting        = "existing" // definitions whose backend is the user's own
	byRecord          = "record"   // hosts of ACME that may have a record in their zone
	byFailure         = "failure"  // hosts of ACME whose last order failed
)

func openTables() *table.DB {
	return table.Open(
		endpoints, definitions, claims, certificates, holds, overrides, sources, acmeAccounts, acmeHosts, settings, fleets,
		trials, releases, suspects,
	)
}

func endpointFields(e *Endpoint) table.Fields { return table.Fields{e.Service, e.ID, e.Owner} }

func endpointKey(e *Endpoint) []byte { return table.Key(e.Service, e.ID, e.Owner) }

func definitionKey(d *Definition) []byte { return table.Key(d.Service.Name, d.Owner) }

func acmeHostKey(h *acmeHost) []byte { return table.Key(h.Name) }

func claimKey(c *Claim) []byte { return table.Key(c.Listener, c.Key, c.Service) }

func claimantKey(c *Claim) []byte { return table.Key(c.Service, c.Listener, c.Key) }

func timerKey(e *Endpoint) []byte {
	if e.Due.IsZero() {
		return nil
	}
	return table.Key(fmt.Sprintf("%016x", e.Due.UnixNano()), e.Service, e.ID, e.Owner)
}

// A sourceRow says that an owner is a source, so that its rows can go when it leaves the config.
type sourceRow struct {
	Name string `json:"name"`
}

func ageKey(c *Claim) []byte {
	age := c.Age()
	if c.Route.Created.IsZero() {
		age += fmt.Sprintf("%08x", c.Order)
	}
	return table.Key(c.Listener, c.Key, age, c.Service)
}

func siteKey(c *Claim) []byte {
	if !c.IsSpecial() && !c.Restricted {
		return nil
	}
	return table.Key(c.Listener, c.Host(), c.Key, c.Service)
}

func shareKeys(c *Claim) (keys [][]byte) {
	for _, share := range c.Route.Split {
		keys = append(keys, table.Key(share.Service, c.Service, c.Listener, c.Key))
	}
	return keys
}
