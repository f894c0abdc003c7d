package validate

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
	"github.com/lbctl/lbctl/lb/spec"
)

const maxMaintenancePage = 64 << 10

// Override checks a shift and a maintenance.
func Override(o spec.Override) error {
	var f fault.List
	f.Add("service", valid.Name(o.Service))
	if o.Shift != nil {
		f.Add("shift", checkShift(*o.Shift, o.Service))
	}
	if m := o.Maintenance; m != nil {
		f.Add("maintenance.except", checkRanges(m.Except))
		if len(m.Page) > maxMaintenancePage {
			f.Add("maintenance.page", errors.New("is past the limit of 64 KiB"))
		} else if !utf8.ValidString(m.Page) {
			f.Add("maintenance.page", errors.New("is not UTF-8"))
		}
	}
	return f.Err()
}

func checkShift(s spec.Shift, service string) error {
	if len(s.To) == 0 || len(s.To) >= rules.MaxShares {
		return fmt.Errorf("needs from 1 to %d other services", rules.MaxShares-1)
	}
	named := set.Set[string]{service: {}}
	for _, share := range s.To {
		switch err := valid.Name(share.Service); {
		case err != nil:
			return err
		case !named.Add(share.Service):
			return fmt.Errorf("%s is named twice", share.Service)
		case share.Weight < 1 || share.Weight > 100:
			return fmt.Errorf("%d is not a percentage from 1 to 100", share.Weight)
		}
	}
	if compile.KeptShare(s) < 0 {
		return fmt.Errorf("the shares add up to %d%%", 100-compile.KeptShare(s))
	}
	return nil
}
