package rules

import (
	"regexp"
)

// challengePattern matches the path of an ACME authority's request, for an HTTP-01 challenge.
// It matches only a token's path, so that no other can pass by beginning like one.
const challengePattern = "^/[.]well-known/acme-challenge/[-_A-Za-z0-9]+$"

// IsChallengePath is the same test in Go.
var IsChallengePath = regexp.MustCompile(challengePattern).MatchString

// Challenge returns the entry that has HAProxy answer a host's challenges, whatever their tokens, for an account.
// So the members of a fleet need not learn each token.
func Challenge(host, thumbprint string) Part {
	key := host + "|acme"
	return single(key+thumbprint, Entry{Map: ValueMap, Key: key}, thumbprint)
}

// Challenges returns a frontend's lines for ACME's challenges.
func (f Frontend) Challenges() []string {
	w := f.writer()
	w.comment("HAProxy answers ACME's challenges for the hosts that are being ordered.")
	isChallenge := "{ path -m beg /.well-known/ } { path -m reg '" + challengePattern + "' }"
	account := "req.fhdr(host)" + tidyName + ",concat(|acme),map(" + w.path(ValueMap) + ")"
	w.request("set-var(txn.lbctl_account) '%s' if %s", account, isChallenge)
	w.request("return status 200 content-type text/plain lf-string %s if { var(txn.lbctl_account) -m found }",
		"%[path,field(4,/)].%[var(txn.lbctl_account)]")
	return w.lines
}
