package render

import "github.com/lbctl/lbctl/internal/rules"

// The types that are compressed. Event streams are not, since they must not be held back.
const (
	textTypes = "text/html text/plain text/css text/csv text/javascript text/markdown text/xml " +
		"image/svg+xml font/otf font/ttf"
	applicationTypes = "application/javascript application/json application/ld+json application/manifest+json " +
		"application/wasm application/xml application/xhtml+xml application/rss+xml application/atom+xml"
)

// compression names its filter, as it must beside another.
func (s *section) compression() {
	s.lines(".if version_atleast(3.4)", "filter comp-res", ".else", "filter compression", ".endif")
	s.lines("compression algo gzip", "compression type "+textTypes+" "+applicationTypes)

	s.comment("Before 2.8.1, gzip holds back the last bytes of each piece. So a response that pauses at first is left alone.")
	s.lines(
		".if version_before(2.8.1)",
		`.if "${`+rules.ScriptLoaded+`-0}"`,
		"acl lbctl_compressible res.hdr(content-type) -i -m beg "+textTypes,
		"acl lbctl_compressible res.hdr(content-type) -i -m beg "+applicationTypes,
		"acl lbctl_settled res.hdr(content-length) -m found",
		"acl lbctl_settled res.hdr(content-encoding) -m found",
		"http-request set-var(txn.lbctl_takes_gzip) bool(1) if { req.hdr(accept-encoding) -m found }",
		"tcp-response inspect-delay 24d",
		"tcp-response content lua.lbctl_await_headers if { var(txn.lbctl_takes_gzip) -m found }",
		"tcp-response content lua.lbctl_mark_stream if { var(txn.lbctl_takes_gzip) -m found } lbctl_compressible !lbctl_settled",
		"http-response del-header content-encoding if { var(txn.lbctl_is_stream) -m found }",
		".endif",
		".endif",
	)
}
