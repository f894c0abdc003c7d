package fake

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/lbctl/lbctl/render"
)

type server struct {
	address       netip.AddrPort
	weight, limit int
	admin         render.Admin
	down          bool
	// total counts its requests, and refused is when one last found it full.
	total   int
	refused time.Time
	// served and failed5xx count the requests that it has answered.
	served, failed5xx int

	// interval is zero if it has no check, and enabled is whether that check is.
	interval   time.Duration
	rise, fall int
	enabled    bool
	// score is HAProxy's counter of results, and judged is whether there has been one. Failed is the last.
	score          int
	judged, failed bool
	// next is when the check that is running ends, or else when the next begins.
	next    time.Time
	running bool
	// passing and takes are the result and the length of the last check to begin, and took is the length of the last to end.
	passing     bool
	takes, took time.Duration
}

// newServer returns a server in maintenance, from its address and options.
func newServer(args []string, firstCheck time.Time) *server {
	option := func(name, otherwise string) string {
		if i := slices.Index(args, name); i > 0 {
			return args[i+1]
		}
		return otherwise
	}
	s := &server{admin: render.Maint, down: true, next: firstCheck}
	s.address, _ = netip.ParseAddrPort(args[0])
	s.weight, _ = strconv.Atoi(option("weight", "1"))
	s.limit, _ = strconv.Atoi(option("maxconn", "0"))
	s.rise, _ = strconv.Atoi(option("rise", "2"))
	s.fall, _ = strconv.Atoi(option("fall", "3"))
	if sooner, err := time.ParseDuration(option("downinter", "")); err == nil && sooner < time.Until(firstCheck) {
		s.next = time.Now().Add(sooner)
	}
	s.interval, _ = time.ParseDuration(option("inter", "0"))
	return s
}

func (s *server) serving() bool { return s.admin == render.Ready && !s.down && s.weight > 0 }

func (s *server) set(args []string) string {
	switch args[0] {
	case "weight":
		s.weight, _ = strconv.Atoi(args[1])
	case "health":
		s.setHealth(args[1] == "up")
	case "addr":
		port, _ := strconv.ParseUint(args[3], 10, 16)
		s.address = netip.AddrPortFrom(netip.MustParseAddr(args[1]), uint16(port))
		return "IP changed"
	case "state":
		s.setAdmin(parseAdmin(args[1]))
	}
	return ""
}

func parseAdmin(word string) render.Admin {
	switch word {
	case "drain":
		return render.Drain
	case "maint":
		return render.Maint
	default:
		return render.Ready
	}
}

// stateColumns returns the coded columns of the server's row in "show servers state".
func (s *server) stateColumns() (state, admin, checkStatus, checkFlags int) {
	if !s.down {
		state = 2 // running
	}
	switch s.admin {
	case render.Drain:
		admin = 0x08
	case render.Maint:
		admin = 0x01
	}
	checkStatus = 1 // initializing
	if s.judged {
		checkStatus = 6 + 2*oneIf(s.failed) // L4OK or L4CON
	}
	if s.enabled {
		checkFlags = 0x06 // configured and enabled
	}
	if s.running {
		checkFlags |= 0x01
	}
	return state, admin, checkStatus, checkFlags
}

func (s *server) setHealth(up bool) {
	s.score = 0
	s.down = !up || s.admin == render.Maint
	if up {
		s.score = s.rise + s.fall - 1
	}
}

func (s *server) setAdmin(admin render.Admin) {
	switch {
	case admin == render.Maint:
		s.score = 0
		s.down = true
	case s.admin == render.Maint: // it is up at once, and one failed check takes it out
		s.score = s.rise
		s.down = false
	}
	s.admin = admin
}

// runChecks runs the health checks up to a time. An old worker ends those that it has begun, and begins no more.
func (h *HAProxy) runChecks(until time.Time) {
	for _, w := range h.workers {
		for _, servers := range w.backends {
			for _, s := range servers {
				for s.interval > 0 && !s.next.After(until) && (s.running || !w.old) {
					h.step(s)
				}
			}
		}
	}
}

// step ends the check that is running, or begins the one that is due.
func (h *HAProxy) step(s *server) {
	switch {
	case s.running:
		s.running = false
		s.took = s.takes
		s.next = s.next.Add(s.interval)
		s.count(s.passing)
	case s.enabled && s.admin != render.Maint:
		s.running = true
		s.passing = h.passes(s.address)
		if h.CheckTime != nil {
			s.takes = h.CheckTime(s.address)
		}
		s.next = s.next.Add(s.takes)
	default:
		s.next = s.next.Add(s.interval)
	}
}

// count takes the result of a check.
func (s *server) count(passed bool) {
	s.judged = true
	s.failed = !passed
	switch {
	case passed && s.score+1 >= s.rise:
		s.setHealth(true)
	case passed:
		s.score++
	case s.score-1 < s.rise:
		s.setHealth(false)
	default:
		s.score--
	}
}
