package spec

// Problem is a condition that needs someone's attention. It clears itself when it ends.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Subject is the service, endpoint, node, owner or part that it is about.
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Route is the [Route.ID] of the one that it is about. If it is empty, it is about all of Subject.
	Route string `json:"route,omitempty"`
	// Reason is set for the faults of listeners, and of services whose routes have IDs.
	Reason Reason `json:"reason,omitempty"`
}

// Reason is why something is rejected, in a form that suits a Kubernetes condition. Later releases may add more.
type Reason string

// The reasons.
const (
	ReasonInvalid         Reason = "Invalid"         // lbctl or HAProxy cannot use it as it is written
	ReasonConflict        Reason = "Conflict"        // another has its requests, name or address
	ReasonNoListener      Reason = "NoListener"      // a route's is not there
	ReasonPortUnavailable Reason = "PortUnavailable" // a listener's address cannot be had
	ReasonServiceNotFound Reason = "ServiceNotFound" // the platform has no such service
	ReasonPortNotFound    Reason = "PortNotFound"    // the platform's service has no such port
)

// ProblemKind is the kind of a [Problem]. Later releases may add kinds.
type ProblemKind string

// The kinds of problem.
const (
	ProblemServiceUnserved    ProblemKind = "service-unserved"    // it has endpoints or a route, and no endpoint is serving
	ProblemNodeUnreachable    ProblemKind = "node-unreachable"    // all its endpoints fail or are ejected, and others pass
	ProblemAddressConflict    ProblemKind = "address-conflict"    // two live endpoints of a service have one address
	ProblemOwnerConflict      ProblemKind = "owner-conflict"      // two writers with one owner name keep undoing each other
	ProblemFlapping           ProblemKind = "flapping"            // an endpoint keeps going and coming back
	ProblemSourceFailing      ProblemKind = "source-failing"      // its last state is serving
	ProblemRejected           ProblemKind = "rejected"            // a definition or route is not in force
	ProblemCertificateInvalid ProblemKind = "certificate-invalid" // it has expired, or is not valid yet
	ProblemACMEFailing        ProblemKind = "acme-failing"        // a host's certificate, or any, cannot be ordered
	ProblemReloadFailed       ProblemKind = "reload-failed"       // the last good config is serving
	ProblemConfigUnloadable   ProblemKind = "config-unloadable"   // HAProxy serves, but could not start on the files on disk
	ProblemHAProxyOutdated    ProblemKind = "haproxy-outdated"    // its program on disk is not the version that runs
	ProblemHAProxyUnreachable ProblemKind = "haproxy-unreachable" // it has exited, or does not answer
	ProblemConnectionsCut     ProblemKind = "connections-cut"     // a reload ended a busy old worker; it lasts ten minutes
	ProblemStorageFailing     ProblemKind = "storage-failing"     // the state folder cannot be written
	ProblemWorkerFrozen       ProblemKind = "worker-frozen"       // an old worker does not answer, so drains cannot finish
	ProblemDescriptorsLow     ProblemKind = "descriptors-low"     // HAProxy is near its limit of open files
	ProblemLogFailing         ProblemKind = "log-failing"         // lines of a log are being lost
	ProblemStalled            ProblemKind = "stalled"             // the Controller has stopped making changes; see Alive
)
