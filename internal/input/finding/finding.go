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
	Breaks   Verdict = "breaks"   // it has no effect, and requests will fail for that
	Refused  Verdict = "refused"  // it, or the requests that it is about, are not served
)

func (f Finding) String() string { return f.Subject + ": " + f.Detail }

// Fails reports whether requests that were served will not be.
func (v Verdict) Fails() bool { return v == Breaks || v == Refused }

// Overall is refused if any finding is, else breaks if any does, carried if all are, and otherwise differs.
func Overall(findings []Finding) Verdict {
	verdict := Carried
	for _, f := range findings {
		switch {
		case f.Verdict == Refused:
			return Refused
		case f.Verdict == Breaks:
			verdict = Breaks
		case f.Verdict != Carried && verdict == Carried:
			verdict = Differs
		}
	}
	return verdict
}
