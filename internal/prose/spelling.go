package prose

import (
	"fmt"
	"strings"
)

// Hint names the known word that is closest to word or, if none is close, all of them.
func Hint(word string, known []string) string {
	if best := Closest(word, known); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// Closest returns the known word that is closest to word, or "" if none is close.
func Closest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best := ""
	least := 1 + max(len(word)/3, 1)
	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if d := distance(word, candidate); d < least {
			best = candidate
			least = d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	width := len(b) + 1
	rows, cells := make([][]int, len(a)+1), make([]int, (len(a)+1)*width)
	for i := range rows {
		rows[i] = cells[i*width:][:width]
		for j := range rows[i] {
			if i == 0 || j == 0 {
				rows[i][j] = i + j
				continue
			}
			change := rows[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			rows[i][j] = min(change, rows[i-1][j]+1, rows[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
			}
		}
	}
	return rows[len(a)][len(b)]
}
