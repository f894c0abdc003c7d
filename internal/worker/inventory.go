package worker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lbctl/lbctl/internal/set"
)

// The maps, as paths from the state folder. The files of the last two are empty, so a reload gives each service its own name.
const (
	// BackendMap has the fingerprint of each service's settings, and what the config has to offer.
	BackendMap = "tables/backends.map"
	// SpareMap leads from a service to the spare backend that it is in.
	SpareMap = "tables/spares.map"
	// CheckMap has a [CheckValue] for each backend whose HTTP check comes from a profile.
	CheckMap = "tables/checks.map"
)

// InventoryMaps lists the maps of the inventory.
var InventoryMaps = []string{BackendMap, SpareMap, CheckMap}

// The variables that the config sets if HAProxy can add backends, if it has loaded our script,
// and if it can keep some requests' connections apart.
const (
	PoolsVariable = "proc.lbctl_pools"
	AddsVariable  = "proc.lbctl_adds"
	LuaVariable   = "proc.lbctl_lua"
)

// The keys of [BackendMap] that are not services, which cannot have a colon.
const (
	profilePrefix = "lbctl::profile-"
	linesPrefix   = "lbctl::lines-"
	shapePrefix   = "lbctl::shape-"
)

// ProfilesMark begins the line of a config after which there are only profiles and spares.
const ProfilesMark = "# Spares:"

// ProfileName returns the name of a profile's section, and the key whose value counts its spares.
func ProfileName(profile string) string { return profilePrefix + profile }

// LinesKey is the key that says that the config has the lines for something that rules need.
func LinesKey(need string) string { return linesPrefix + need }

// ShapeKey is the key that says that a section has the lines for one name of its shape.
func ShapeKey(section, name string) string { return shapePrefix + section + "/" + name }

// SpareName returns the name of one of a profile's spares, which are numbered from 1.
func SpareName(profile string, n int) string { return fmt.Sprintf("lbctl::spare-%s-%d", profile, n) }

// ProfileOf returns the profile that a spare has.
func ProfileOf(spare string) string {
	profile, _, _ := strings.Cut(strings.TrimPrefix(spare, "lbctl::spare-"), "-")
	return profile
}

// CheckValue returns what an HTTP check asks for. Neither part can have a "#", and a command cannot end in "<<".
func CheckValue(host, path string) string { return host + "#" + path + "#" }

// Offer is what a worker can take with no reload. It never changes.
type Offer struct {
	// Spares counts the spares that each profile was loaded with.
	Spares map[string]int
	// Adds is whether it can add a backend from any of the profiles, and needs no spares.
	Adds bool
	// Lines are the requirements of rules that the config meets. Lua can meet some others.
	Lines           set.Set[string]
	Lua, NamesPools bool
}

// Inventory is one worker's.
type Inventory struct {
	Offer
	// Fingerprints, Homes and Checks are the services of [BackendMap], [SpareMap] and [CheckMap].
	Fingerprints, Homes, Checks map[string]string
	// Shapes has, in order, the names that each section has lines for.
	Shapes map[string][]string
}

// ParseInventory takes the entries of the three maps. A worker with none of them has an empty inventory.
func ParseInventory(backends, spares, checks map[string]string) Inventory {
	inv := Inventory{
		Offer:        Offer{Spares: map[string]int{}},
		Fingerprints: map[string]string{},
		Shapes:       map[string][]string{},
		Homes:        orEmpty(spares),
		Checks:       orEmpty(checks),
	}
	for key, value := range backends {
		if profile, ok := strings.CutPrefix(key, profilePrefix); ok {
			inv.Spares[profile], _ = strconv.Atoi(value)
		} else if need, ok := strings.CutPrefix(key, linesPrefix); ok {
			inv.Lines.Add(need)
		} else if need, ok := strings.CutPrefix(key, shapePrefix); ok {
			section, name, _ := strings.Cut(need, "/")
			inv.Shapes[section] = append(inv.Shapes[section], name)
		} else {
			inv.Fingerprints[key] = value
		}
	}
	for _, shape := range inv.Shapes {
		slices.Sort(shape)
	}
	return inv
}

func orEmpty(entries map[string]string) map[string]string {
	if entries == nil {
		return map[string]string{}
	}
	return entries
}

// Backend returns the name of the backend that a service is in.
func (inv Inventory) Backend(service string) string {
	if spare, ok := inv.Homes[service]; ok {
		return spare
	}
	return service
}

// FreeSpares returns, by profile and in order, those that no service is in.
func (inv Inventory) FreeSpares() map[string][]string {
	var taken set.Set[string]
	for _, spare := range inv.Homes {
		taken.Add(spare)
	}
	free := map[string][]string{}
	for profile, count := range inv.Spares {
		for n := 1; n <= count; n++ {
			if spare := SpareName(profile, n); !taken.Has(spare) {
				free[profile] = append(free[profile], spare)
			}
		}
	}
	return free
}
