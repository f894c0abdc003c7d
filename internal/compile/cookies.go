package compile

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/render"
)

// Cookies returns an entry for the sticky cookie of each server that takes sticky clients. The backend may be nil.
func Cookies(b *render.Backend) (parts []rules.Part) {
	if b == nil || b.Pool.Cookie == nil {
		return nil
	}
	for _, s := range b.Servers {
		if s.Admin != render.Maint && s.Address.IsValid() {
			parts = append(parts, rules.StickyCookie(b.Name, cookieValue(b.Pool.Cookie.Key, s)))
		}
	}
	return parts
}

// cookieValue is what HAProxy makes a server's dynamic cookie.
func cookieValue(key string, s render.Server) string {
	hashed := append([]byte(key), s.Address.Addr().AsSlice()...)
	hashed = binary.BigEndian.AppendUint32(hashed, uint32(s.Address.Port()))
	return fmt.Sprintf("%016x", xxhash.Sum64(hashed))
}
