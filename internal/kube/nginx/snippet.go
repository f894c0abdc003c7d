package nginx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/input/finding"
	"github.com/lbctl/lbctl/lb"
)

// This file reads snippets of nginx's config. One directive that cannot be honoured refuses the Ingress.

// A snippet is what some directives come to.
type snippet struct {
	lb.Rules
	timeouts   lb.Timeouts
	hasMaxBody bool
	// input has the request headers that are set as the request comes in, which a location inherits.
	input map[string]string
	// passesPassword is whether the backend is to get the header Authorization, despite auth-type.
	passesPassword bool
}

// readSnippets takes the widest first, so that the narrower wins.
func (r *reader) readSnippets() {
	t := &r.Backend.Timeouts
	for _, name := range []string{configServerSnippet, "server-snippet", configLocationSnippet, "configuration-snippet"} {
		s := r.readSnippet(name, (*snippet).apply)
		isServers := strings.HasSuffix(name, "server-snippet")
		if s.hasMaxBody && (!isServers || r.given["proxy-body-size"] == "") {
			r.Rules.MaxBody = s.MaxBody
		}
		s.MaxBody = 0
		t.Connect, t.Response = max(t.Connect, s.timeouts.Connect), max(t.Response, s.timeouts.Response)
		if isServers { // each location has its own proxy_set_header, and so inherits none
			inherited := lb.Rules{ResponseHeaders: s.ResponseHeaders, AddResponseHeaders: s.AddResponseHeaders}
			inherited.RequestHeaders = s.input
			r.HostRules = inherited.Merge(r.HostRules)
			continue
		}
		r.Rules.Rewrite.Host, s.Rewrite.Host = cmp.Or(s.Rewrite.Host, r.Rules.Rewrite.Host), ""
		if s.passesPassword {
			delete(r.Rules.RequestHeaders, "Authorization")
		}
		r.Rules = s.Merge(r.Rules)
	}
	if t.Response > time.Hour { // they are how WebSockets are kept open there
		t.Tunnel = t.Response
	}
	r.HasServerSnippet = r.given["server-snippet"] != ""
	r.readSnippet("auth-snippet", func(_ *snippet, d directive) bool {
		return isIdle(d) || d[0] == "proxy_set_header" && len(d) == 3 && (isSent(d, sentToBackend) || isSent(d, sentToLogin))
	})
}

func (r *reader) readSnippet(name string, apply func(*snippet, directive) bool) (s snippet) {
	statements, err := parseSnippet(r.take(name))
	if err != nil {
		r.say(finding.Refused, name, "%v", err)
	}
	for _, st := range statements {
		isRoute := name == "server-snippet" && r.readRoute(st)
		if words := st.directive; !isRoute && (st.hasBlock || !apply(&s, words)) {
			r.say(finding.Refused, name,
				"lbctl cannot honour %.60q, which may restrict access", strings.Join(words[:min(len(words), 2)], " "))
		}
	}
	if len(statements) > 0 {
		r.restrict(name, s.Rules)
	}
	return s
}

// idle matches the directives that tune nginx itself, or ask for what lbctl does anyway.
var idle = regexp.MustCompile(`^(server_tokens off|proxy_http_version 1\.1|proxy_redirect off|chunked_transfer_encoding on|` +
	`proxy_request_buffering off|proxy_pass_header (Server|Date)|log_not_found off|` +
	`(proxy_(buffering|buffers|buffer_size|busy_buffers_size|max_temp_file_size|cache_bypass|` +
	`headers_hash_\w+)|client_body_buffer_size) .*)$`)

func isIdle(d directive) bool { return idle.MatchString(strings.Join(d, " ")) }

// These have the values of each header that lbctl sends anyway.
var (
	sentToBackend = map[string][]string{
		"host":              {"{host}"},
		"upgrade":           {"$http_upgrade"},
		"connection":        {"upgrade", "$connection_upgrade", "$http_connection"},
		"x-real-ip":         {"$remote_addr"},
		"x-forwarded-for":   {"$remote_addr", "$proxy_add_x_forwarded_for"},
		"x-forwarded-host":  {"{host}"},
		"x-forwarded-proto": {"{scheme}"},
	}
	sentToLogin = map[string][]string{
		"x-forwarded-method": {"{method}"},
		"x-forwarded-uri":    {"{uri}"},
		"x-original-method":  {"{method}"},
		"x-original-url":     {"{scheme}://{host}{uri}"},
	}
)

// isSent reports whether a proxy_set_header changes nothing.
func isSent(d directive, sent map[string][]string) bool {
	name, value := strings.ToLower(d[1]), withPlaceholders(strings.ToLower(d[2]))
	isPassedOn := value == "$http_"+strings.ReplaceAll(name, "-", "_") && !strings.HasPrefix(name, "x-forwarded-")
	return isPassedOn || slices.Contains(sent[name], value)
}

// apply reports whether it can honour a directive.
func (s *snippet) apply(d directive) bool {
	name, arguments := d[0], d[1:]
	isPlain := !slices.ContainsFunc(arguments, func(a string) bool {
		return strings.Contains(a, "$") ||
			strings.HasPrefix(a, "-")
	})
	switch {
	case isIdle(d):
	case name == "proxy_set_header" && len(d) == 3 && isSent(d, sentToBackend):
		s.passesPassword = s.passesPassword || strings.EqualFold(d[1], "Authorization")
	case !isPlain || len(arguments) == 0:
		return false
	case name == "more_set_headers", name == "more_clear_headers", name == "proxy_hide_header":
		setLines(&s.ResponseHeaders, arguments)
	case name == "more_set_input_headers", name == "more_clear_input_headers":
		setLines(&s.RequestHeaders, arguments)
		setLines(&s.input, arguments)
	case name == "add_header" && (len(d) == 3 || len(d) == 4 && d[3] == "always"):
		return s.addHeader(d[1], d[2])
	case name == "proxy_set_header" && len(d) == 3 && strings.EqualFold(d[1], "Host"):
		s.Rewrite.Host = d[2]
	case name == "proxy_set_header" && len(d) == 3:
		setLines(&s.RequestHeaders, []string{d[1] + ":" + d[2]})
	case len(d) == 2:
		return s.applyLimit(name, d[1])
	default:
		return false
	}
	return true
}

// setLines takes each as "NAME: VALUE", or as a name alone for a header to delete.
func setLines(headers *map[string]string, lines []string) {
	if *headers == nil {
		*headers = map[string]string{}
	}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		(*headers)[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
}

func (s *snippet) addHeader(name, value string) bool {
	earlier := s.AddResponseHeaders[strings.ToLower(name)]
	if value != "" {
		setLines(&s.AddResponseHeaders, []string{name + ":" + strings.TrimPrefix(earlier+", "+value, ", ")})
	}
	return earlier == "" || !strings.EqualFold(name, "Set-Cookie") // cookies cannot share a line
}

func (s *snippet) applyLimit(name, value string) bool {
	size, notSize := config.ParseSize(value)
	duration, notDuration := time.ParseDuration(value)
	if notDuration != nil {
		duration, notDuration = time.ParseDuration(value + "s")
	}
	switch duration = min(duration, longestTimeout); name {
	case "client_max_body_size":
		s.MaxBody, s.hasMaxBody = size, true
		return notSize == nil
	case "proxy_connect_timeout":
		s.timeouts.Connect = duration
	case "proxy_read_timeout", "proxy_send_timeout", "grpc_read_timeout", "grpc_send_timeout":
		s.timeouts.Response = max(s.timeouts.Response, duration)
	default:
		return false
	}
	return notDuration == nil
}
