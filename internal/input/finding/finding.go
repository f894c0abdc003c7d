// Package finding says what becomes of a setting that was written for another proxy.
package finding

// A Finding is what becomes of an annotation or a label, or of some other part of what has them.
type Finding struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail,omitempty"`
}

// Verdict is the kind of a [Finding].
type Verdict string

// The verdicts.
const (
	Carried  Verdict = "carried"  // it works as it did
	Differs  Verdict = "differs"  // it works, with a difference that is the same for everyone
	Doubtful Verdict = "doubtful" // it may not work as its author thinks
	Ignored  Verdict = "ignored"  // it has no effect
	Refused  Verdict = "refused"  // it, or the requests that it is about, are not served
)

func (f Finding) String() string { return f.Subject + ": " + f.Detail }

// Overall is refused if any finding is, carried if all are, and otherwise differs.
func Overall(findings []Finding) Verdict {
	verdict := Carried
	for _, f := range findings {
		if f.Verdict == Refused {
			return Refused
		}
		if f.Verdict != Carried {
			verdict = Differs
		}
	}
	return verdict
}
