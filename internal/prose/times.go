package prose

import (
	"regexp"
	"time"
)

// Time writes one into a message. It is in UTC, so that whoever shows the message can put it in the reader's zone.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

var timeInText = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// LocalTimes returns a message with each [Time] in the local zone.
func LocalTimes(message string) string {
	return timeInText.ReplaceAllStringFunc(message, func(text string) string {
		t, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return text
		}
		return t.Local().Format(time.DateTime)
	})
}

// Duration returns one that was measured, with about two digits.
func Duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	default:
		return d.Round(100 * time.Millisecond).String()
	}
}
