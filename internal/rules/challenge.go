package rules

import (
	"fmt"
	"path"
	"regexp"
)

// IsChallenge holds for a request that may be an ACME authority's, for an HTTP-01 challenge.
// It matches only a token's path, so that no other can pass by beginning like one.
const IsChallenge = "{ path -m reg '" + challengePattern + "' }"

const challengePattern = "^/[.]well-known/acme-challenge/[-_A-Za-z0-9]+$"

// IsChallengePath is the same test in Go.
var IsChallengePath = regexp.MustCompile(challengePattern).MatchString

// Challenge returns the entry that has HAProxy answer a host's challenges, whatever their tokens, for an account.
// So the members of a fleet need not learn each token.
func Challenge(host, thumbprint string) Part {
	key := host + "|acme"
	return single(key+thumbprint, Entry{Map: ValueMap, Key: key}, thumbprint)
}

// ChallengeLines returns a frontend's lines for ACME's challenges. They go by the host in txn.lbctl_name.
func ChallengeLines(dir string) []string {
	return []string{
		fmt.Sprintf("http-request set-var(txn.lbctl_account) 'var(txn.lbctl_name),concat(|acme),map(%s)' if %s",
			path.Join(dir, ValueMap), IsChallenge),
		"http-request return status 200 content-type text/plain lf-string %[path,field(4,/)].%[var(txn.lbctl_account)] " +
			"if { var(txn.lbctl_account) -m found }",
	}
}
