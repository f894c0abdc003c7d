// Package prose writes lists and times into messages for people.
package prose

import (
	"fmt"
	"iter"
	"strings"
)

// Few joins the first five items of a list, and says if there are more.
func Few(items iter.Seq[string]) string {
	var few []string
	for item := range items {
		if len(few) == 5 {
			few = append(few, "and more")
			break
		}
		few = append(few, item)
	}
	return strings.Join(few, "; ")
}

// Percent returns a share, from 0 to 1, as a percentage that is never rounded to none.
func Percent(share float64) string {
	switch percent := 100 * share; {
	case percent > 0 && percent < 0.1:
		return "<0.1%"
	case percent > 0 && percent < 10:
		return fmt.Sprintf("%.1f%%", percent)
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}
