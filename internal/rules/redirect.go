package rules

// Location is where a redirect to HTTPS leads, once the [HostSteps] have run.
const Location = "https://%[var(txn.lbctl_https)]%[pathq]"

// A Step sets txn.lbctl_https to an expression, if that has a value and Test, which may be empty, holds.
type Step struct{ Expression, Test string }

// HostSteps find the host of a [Location], for an HTTPS port that is "" or has its colon. A client
// that used port 80 gets no port, since it has come through a port mapping or a proxy if ours is another.
// The name never comes from X-Forwarded-Host, which many proxies pass on as the client wrote it.
func HostSteps(port string) []Step {
	return []Step{
		{Expression: "req.fhdr(host)"},
		{Expression: `var(txn.lbctl_https),regsub(":[0-9]+$","")`, Test: "{ req.hdr(x-forwarded-port) -m str 80 }"},
		{Expression: `var(txn.lbctl_https),regsub(":80$",""),regsub(":[0-9]+$","` + port + `")`},
	}
}
