package validate

import (
	"fmt"

	"github.com/lbctl/lbctl/lb/spec"
)

// checkRanges is for a list that someone gives.
// It also refuses a range such as 10.0.0.0/0, which has every address and does not look it.
func checkRanges(list []string) error {
	prefixes, err := spec.ParseRanges(list)
	for _, p := range prefixes {
		if p.Bits() == 0 && p != p.Masked() {
			return fmt.Errorf("%s has every address: if that is meant, write %s", p, p.Masked())
		}
	}
	return err
}
