package spec

// Snapshot is all that one owner wants.
type Snapshot struct {
	Services     []Service     `json:"services"`
	Certificates []Certificate `json:"certificates,omitempty"`
	// Listeners are opened beside the config's, and get only the routes and certificates that name them. They
	// can have no files and no ACME. One that is bad, or whose address cannot be had, is rejected and closed.
	Listeners []Listener `json:"-"`
	// Notes tell of what the owner saw, and did not act on.
	Notes []Note `json:"-"`
	// Incomplete is why a lb.Source could not see everything, and raises
	// source-failing. What it had before it last started or failed, and has not
	// reported since, then stays.
	Incomplete error `json:"-"`
	// Caller and Cause say who made the change and why, for the [Record].
	Caller string `json:"-"`
	Cause  string `json:"-"`
}

// Note tells why something is not balanced, or not as its owner was asked to. lb.Controller.Explain shows it.
type Note struct {
	// Service and ID name what it is about. Either may be empty.
	Service, ID string
	Message     string
	// Cure says what to do if the endpoint that it is about cannot be reached.
	Cure string
	// Fault makes it a [ProblemRejected] as well.
	Fault bool
}
