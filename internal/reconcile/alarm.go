package reconcile

import "time"

// The alarm is when the next pass is due if nothing changes. Each pass clears it, and each part sets it for what it awaits.
type alarm struct{ at time.Time }

func (a *alarm) clear() { a.at = time.Now().Add(time.Hour) }

// by sees that a pass runs by t.
func (a *alarm) by(t time.Time) {
	if t.Before(a.at) {
		a.at = t
	}
}

// soon has another pass follow this one.
func (a *alarm) soon() { a.by(time.Now()) }

// after returns the time that is d from now, and sees that a pass runs by then.
func (a *alarm) after(d time.Duration) time.Time {
	t := time.Now().Add(d)
	a.by(t)
	return t
}

// due reports whether t has come. If it has not, a pass will run then.
func (a *alarm) due(t time.Time) bool {
	if !t.After(time.Now()) {
		return true
	}
	a.by(t)
	return false
}
