package rules

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/lbctl/lbctl/lb/spec"
)

// FlagMaxBody is the flag whose lines have a filter, which HAProxy would refuse in a profile.
const FlagMaxBody = "max_body"

var maxBody = kind{
	flag:  FlagMaxBody,
	about: "max_body: a larger body is refused.",
	lua:   true,
	check: func(r spec.Rules) error {
		if r.MaxBody < 0 {
			return errors.New("is negative")
		}
		return nil
	},
	compile: func(d *draft, s Set) {
		if size := s.maxBody(d.isFace); size > 0 {
			d.flag(FlagMaxBody)
			d.put(FlagMaxBody, strconv.FormatInt(size, 10))
		}
	},
	lines: (*writer).maxBody,
	apply: func(p *Passage) {
		switch size := p.set.maxBody(p.isFace); {
		case size == 0:
		case p.BodySize > size || p.BodySize < 0 && p.isFace:
			p.refuse(413, "send a smaller body", "max_body answers 413: the body is not within %d bytes", size)
		default:
			p.tell("max_body answers 413 past %d bytes", size)
		}
	},
}

// maxBody leaves the limit of a whole service to that service's backend, since the guard cannot count a body as it passes.
func (s Set) maxBody(isFace bool) (size int64) {
	for _, layer := range s.Layers {
		if !isFace || !layer.OfService {
			size = min(cmp.Or(size, int64(layer.MaxBody)), cmp.Or(int64(layer.MaxBody), size))
		}
	}
	return size
}

func (w *writer) maxBody() {
	has := w.has(FlagMaxBody)
	w.load("max_body", w.value(FlagMaxBody)+",add(0)", has)
	// req.hdr_val would read only 32 bits.
	w.request("deny deny_status 413 if %s { req.hdr(content-length),sub(txn.lbctl_max_body) -m int gt 0 }", has)
	if w.isGuard() { // a filter here would slow every request, so a body must state its length
		unsized := has + " !{ req.hdr(content-length) -m found }"
		w.request("deny deny_status 413 if %s { req.hdr(transfer-encoding) -m found }", unsized)
		w.request("deny deny_status 413 if %s { fc_http_major gt 1 } { method POST PUT PATCH }", unsized)
		w.forget("max_body")
		return
	}

	w.comment("A body that states no length is counted as it passes.")
	w.script("filter lua.lbctl_body")
	w.request("deny deny_status 503 if %s !{ var(txn.lbctl_counted) -m found }", has)
	w.response("set-status 413 if { var(txn.lbctl_too_large) -m found }")
	if !w.HasPages { // this is the answer that the filter causes
		w.line(`http-error status 400 content-type text/plain string "The request's body is malformed or too large.\n"`)
	}
}
