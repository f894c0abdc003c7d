package store

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
)

// A Setup is the row of the settings in force. HAProxy may refuse its frame, as it may a definition.
type Setup struct {
	Settings `json:"config"`
	// Owned has the listeners of snapshots.
	Owned []ownedListener `json:"owned,omitempty"`
	acceptance[frame]
	surroundings
	// noLua is whether HAProxy is known to lack it.
	noLua bool
	// dnsClient is kept apart from the settings, which are copied and compared.
	dnsClient spec.DNSClient
	// unusableSets says why each of some rule sets cannot be enforced here.
	unusableSets map[string]string
	// routing is the frame's listeners as package route sees them. Each route needs it.
	routing route.Listeners
	// unserved has the default for [spec.Timeouts.Unserved] of each source that has one.
	unserved map[string]time.Duration
}

// surroundings are what has been learnt of the machine and its network. A new config leaves them as they are.
type surroundings struct {
	// Boot tells this run of the machine from any other.
	Boot       string               `json:"boot,omitempty"`
	LoginHosts map[string]loginHost `json:"login_hosts,omitempty"`
}

// A frame is the part of a setup that HAProxy loads, and may refuse.
type frame struct {
	Listeners []spec.Listener `json:"listeners"`
	AccessLog string          `json:"access_log,omitempty"`
	LogFormat spec.LogFormat  `json:"access_log_format,omitempty"`
	RequestID string          `json:"request_id,omitempty"`
	Snippets  spec.Snippets   `json:"snippets,omitzero"`
	Exporter  string          `json:"exporter,omitempty"`

	Owned []ownedListener `json:"owned,omitempty"`
}

func (s *Setup) frame() frame {
	return frame{
		Listeners: s.Listeners,
		AccessLog: s.AccessLog,
		LogFormat: s.AccessLogFormat,
		RequestID: s.RequestID,
		Snippets:  s.Snippets,
		Exporter:  s.HAProxy.Exporter,
		Owned:     s.Owned,
	}
}

func (s *Setup) setFrame(f frame) {
	s.Listeners = f.Listeners
	s.AccessLog = f.AccessLog
	s.AccessLogFormat = f.LogFormat
	s.RequestID = f.RequestID
	s.Snippets = f.Snippets
	s.HAProxy.Exporter = f.Exporter
	s.Owned = f.Owned
	s.routing = f.routing()
}

// Setup returns the settings in force. It is nil before the first config.
func (v View) Setup() *Setup { return settings.Get(v, "") }

// asked returns the frame that was asked for, against which routes and certificates are validated.
func (s *Setup) asked() frame {
	if s.Refused != nil {
		return *s.Refused
	}
	return s.frame()
}

// revisedTo returns a copy with another frame, which HAProxy has yet to accept.
func (s *Setup) revisedTo(f frame) *Setup {
	revised := *s
	revised.setFrame(f)
	revised.acceptance = s.next(s.frame())
	return &revised
}

// EndsTLS reports whether the listener with a name needs certificates.
func (s *Setup) EndsTLS(listener string) bool {
	return slices.ContainsFunc(s.asked().listeners(), func(l spec.Listener) bool {
		return l.Name == listener && compile.EndsTLS(l.Protocol)
	})
}

func (s *Setup) askedListeners() route.Listeners {
	if s.Refused != nil {
		return s.Refused.routing()
	}
	return s.LoadedListeners()
}

// LoadedListeners returns the listeners that are in force, on which routes are placed. The caller must not change them.
func (s *Setup) LoadedListeners() route.Listeners {
	if s.routing != nil {
		return s.routing
	}
	return s.frame().routing()
}

func (f frame) routing() route.Listeners {
	out := compile.Listeners(f.listeners())
	for i := len(f.Listeners); i < len(out); i++ {
		out[i].ByName = true
	}
	return out
}

// setUp stores a config's settings. A frame that HAProxy has refused already stays refused, unless this is a start.
func (tx *txn) setUp(config LoadedConfig) {
	s := &Setup{Settings: config.Settings, noLua: config.noLua, unserved: config.Unserved}
	s.unusableSets = unusableSets(config)
	s.dnsClient, s.ACME.DNS.Client = config.ACME.DNS.Client, nil
	old := tx.Setup()
	asked := s.frame()
	if old != nil {
		asked.Owned = old.asked().Owned
		s.surroundings = old.surroundings
	}
	s.setFrame(asked)
	switch {
	case old == nil:
	case old.Refused != nil && !config.Start && sameJSON(*old.Refused, asked):
		s.acceptance = old.acceptance
		s.setFrame(old.frame())
	case old.Refused == nil && sameJSON(old.frame(), asked):
		s.acceptance = old.acceptance
	default:
		s.acceptance = old.next(old.frame())
	}
	if !config.Start && s.equal(old) {
		return
	}
	if old != nil && !sameJSON(old, s) {
		tx.record(spec.Record{Kind: spec.KindConfigured, Owner: ConfigOwner})
	}
	tx.putSetup(s)
}

func (s *Setup) equal(other *Setup) bool {
	return sameJSON(s, other) && maps.Equal(s.SourceOptions, other.SourceOptions) &&
		maps.Equal(s.unserved, other.unserved) && maps.Equal(s.unusableSets, other.unusableSets) &&
		isSameClient(s.dnsClient, other.dnsClient)
}

func isSameClient(a, b spec.DNSClient) bool {
	return a == nil && b == nil || a != nil && reflect.ValueOf(a).Comparable() && a == b
}

func (tx *txn) putSetup(s *Setup) {
	settings.Put(tx, s)
	tx.revised = true
	tx.touched.Settings = true
	for _, name := range tx.serviceNames() { // routes follow the listeners
		tx.reclaim(name)
	}
}
