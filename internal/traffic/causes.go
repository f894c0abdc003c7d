package traffic

import (
	"fmt"
	"strings"
)

// Causes says in a few words why requests have failed. What no other cause explains is put down to the replays.
func (c Counts) Causes() string {
	var words []string
	left := c.Failures
	add := func(n uint64, cause string) {
		if n = min(n, left); n > 0 {
			words = append(words, fmt.Sprint(n, " ", cause))
			left -= n
		}
	}
	add(c.Errors, "got a 5xx")
	add(c.Refused, "met a connection that was refused, or timed out")
	add(c.Unplaced, "timed out in a full queue")
	add(c.Unanswered, "got no answer in time, or had their connection closed")
	add(c.Retried, "were refused or cut off, and were tried again")
	add(left, "got a 5xx from HAProxy")
	return strings.Join(words, ", ")
}
