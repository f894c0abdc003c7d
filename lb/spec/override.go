package spec

import (
	"fmt"
	"strings"
	"time"
)

// Override is what operators have laid over a service, whoever owns it. Like a hold, it outlasts the owner's snapshots.
type Override struct {
	Service     string       `json:"service"`
	Shift       *Shift       `json:"shift,omitempty"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	// By is who last changed it, and Since when.
	By    string    `json:"by,omitempty"`
	Since time.Time `json:"since"`
	// ShiftSet and MaintenanceSet say the same of each part.
	ShiftSet       Authorship `json:"shift_set,omitzero"`
	MaintenanceSet Authorship `json:"maintenance_set,omitzero"`
}

// Authorship says who set something, and when.
type Authorship struct {
	By    string    `json:"by,omitempty"`
	Since time.Time `json:"since"`
}

// Shift sends a part of the requests on a service's routes to other services, under its rules and theirs.
// It leaves alone a route that has a split of its own.
type Shift struct {
	// To has each weight in percent. The service keeps the rest.
	To []Share `json:"to"`
}

// Maintenance answers a service's requests with 503, or closes its connections.
type Maintenance struct {
	// Page is HTML, of up to 64 KiB. Default: the service's error page for 503. [Status] leaves it out.
	Page string `json:"page,omitempty"`
	// Except has the addresses and ranges of the clients that still reach the service.
	Except []string `json:"except,omitempty"`
}

// String returns "10% to green, 5% to blue".
func (s Shift) String() string {
	words := make([]string, len(s.To))
	for i, share := range s.To {
		words[i] = fmt.Sprintf("%d%% to %s", share.Weight, share.Service)
	}
	return strings.Join(words, ", ")
}

// String returns "in maintenance", and for whom it is not.
func (m Maintenance) String() string {
	if len(m.Except) == 0 {
		return "in maintenance"
	}
	return "in maintenance, except for " + fmt.Sprintf("%.253s", strings.Join(m.Except, ", "))
}
