package render

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/valid"
)

// Cookie is a sticky cookie. Its value is a hash of Key and the server's address.
type Cookie struct {
	Name string
	Key  string
	// These are its attributes, of which each may be zero. SameSite is "strict", "lax" or "none".
	Path, Domain, SameSite string
	MaxAge                 time.Duration
}

func (c *Cookie) validate() error {
	if c == nil {
		return nil
	}
	errs := []error{
		checkWord("cookie name", c.Name, "-_."),
		checkText("cookie key", c.Key),
		fault.In("sticky.path", checkWord("the path", cmp.Or(c.Path, "/"), "-_./~+=@:")),
		fault.In("sticky.domain", checkWord("the domain", cmp.Or(c.Domain, "-"), "-.")),
		fault.In("sticky.same_site", valid.OneOf(c.SameSite, "strict", "lax", "none")),
	}
	if c.Path != "" && c.Path[0] != '/' {
		errs = append(errs, fault.In("sticky.path", errors.New("must begin with /")))
	}
	if c.MaxAge != 0 && c.MaxAge < time.Second {
		errs = append(errs, fault.In("sticky.max_age", errors.New("must be at least 1s")))
	}
	return errors.Join(errs...)
}

// protoVariable has the scheme by which the client came, on a frontend that takes a proxy's word for that.
const protoVariable = "txn.lbctl_proto"

// cookie writes the lines for a sticky cookie, which may be nil.
func (s *section) cookie(c *Cookie) {
	if c == nil {
		return
	}
	// Dynamic, because HAProxy 2.6 refuses "cookie" on a server added at run time.
	s.add(&parsers.Cookie{}, types.Cookie{
		Name:     c.Name,
		Type:     "insert",
		Dynamic:  true,
		Indirect: true,
		Nocache:  true,
		Httponly: true,
		Attr:     c.attributes(),
	})
	s.set("dynamic-cookie-key", quote(c.Key))

	ours := "http-after-response replace-header set-cookie '^(" + strings.ReplaceAll(c.Name, ".", "[.]") + "=[0-9a-f]{16}; path=)"
	if cmp.Or(c.Path, "/") != "/" {
		s.comment("The cookie gets its path, for which HAProxy has no keyword.")
		s.line(ours + `/(.*)' '\1` + c.Path + `\2'`)
	}
	s.comment(`The cookie is Secure only over HTTPS. HAProxy's own "secure" would apply to every request.`)
	s.line(fmt.Sprintf(`%s(.*)' '\1\2; Secure' if { var(%s) -m str https } || { ssl_fc } !{ var(%[2]s) -m found }`,
		ours, protoVariable))
}

func (c *Cookie) attributes() (list []string) {
	if c.Domain != "" {
		list = append(list, "Domain="+c.Domain)
	}
	if c.MaxAge > 0 {
		list = append(list, fmt.Sprint("Max-Age=", int64(c.MaxAge.Seconds())))
	}
	if c.SameSite != "" {
		list = append(list, "SameSite="+strings.ToUpper(c.SameSite[:1])+c.SameSite[1:])
	}
	return list
}
