package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/haproxytech/client-native/v5/config-parser/parsers"
	"github.com/haproxytech/client-native/v5/config-parser/parsers/actions"
	httpactions "github.com/haproxytech/client-native/v5/config-parser/parsers/http/actions"
	"github.com/haproxytech/client-native/v5/config-parser/types"

	"github.com/lbctl/lbctl/internal/rules"
)

// textFormats are HAProxy's own, with the service's name in place of the backend's, which may be a spare's.
var textFormats = map[Mode]string{
	HTTP: "%ci:%cp [%tr] %ft SERVICE/%s %TR/%Tw/%Tc/%Tr/%Ta %ST %B %CC %CS %tsc " +
		"%ac/%fc/%bc/%sc/%rc %sq/%bq %hr %hs %{+Q}r",
	TCP: "%ci:%cp [%t] %ft SERVICE/%s %Tw/%Tc/%Tt %B %ts %ac/%fc/%bc/%sc/%rc %sq/%bq",
}

// The retries are a string, since HAProxy puts a "+" before them if one went to another endpoint.
const (
	jsonStart = `{"time":"%[date,utime(%Y-%m-%dT%H:%M:%SZ)]","client":"%ci","listener":"LISTENER",` +
		`"service":"SERVICE","endpoint":"%s",`
	jsonEnd = `"bytes":%B,"queue_ms":%Tw,"connect_ms":%Tc,"retries":"%rc","termination":"%ts"}`
)

var jsonFormats = map[Mode]string{
	HTTP: jsonStart + `"request_id":"%[var(txn.lbctl_id),json(utf8s)]","method":"%[var(txn.lbctl_log_method),json(utf8s)]",` +
		`"host":"%[var(txn.lbctl_log_host),json(utf8s)]","path":"%[var(txn.lbctl_log_path),json(utf8s)]",` +
		`"status":%ST,"cause":"%[var(txn.lbctl_cause)]","response_ms":%Tr,"total_ms":%Ta,` + jsonEnd,
	TCP: jsonStart + `"total_ms":%Tt,` + jsonEnd,
}

// jsonLineLength has room for the longest fields with every byte escaped, since a line that is cut is not JSON.
const jsonLineLength = 16384

// causes explain the answers that HAProxy itself gives. A later one that holds wins.
var causes = []struct{ test, words string }{
	{"{ status 400 }", "the request is malformed"},
	{"{ status 401 }", "the name or password is missing or wrong"},
	{"{ status 403 }", "a rule refused the client"},
	{"{ status 404 }", "no route takes the request"},
	{"{ status 408 }", "the client was too slow"},
	{"{ status 413 }", "the body is larger than max_body"},
	{"{ status 429 }", "a rate limit or max_connections was reached"},
	{"{ status 500 }", "HAProxy could not apply a rule"},
	{"{ status 502 }", "the endpoint closed the connection or gave an invalid answer"},
	{"{ status 503 }", "no endpoint could take the request"},
	{"{ status 503 } { srv_name -m found }", "the connection to the endpoint failed"},
	{
		"{ status 503 } { var(txn.lbctl_verifiers) -m len gt 1 } !{ var(txn.lbctl_verdict) -m found }",
		"forward_auth got no verdict",
	},
	{"{ status 504 }", "the endpoint did not answer in time"},
}

func (g Global) validateLog() error {
	var errs []error
	if g.AccessLog != "" && !strings.HasPrefix(g.AccessLog, "file:") {
		errs = append(errs, checkWord("access log", g.AccessLog, "-_.:/[]"))
	}
	if g.RequestID != "" {
		errs = append(errs, checkWord("header name", g.RequestID, "-_."))
	}
	if reservedHeaders.MatchString(g.RequestID) {
		errs = append(errs, fmt.Errorf("the header %.60s has a use already: take one such as X-Request-Id", g.RequestID))
	}
	if g.JSONLog && g.hasLogFormat(HTTP) {
		errs = append(errs, errors.New("the defaults snippet sets a log format too: keep one of the two"))
	}
	return errors.Join(errs...)
}

// httpField matches the fields of a log format that are about HTTP. HAProxy refuses most of them in a TCP frontend.
var httpField = regexp.MustCompile(`%(\([^)]*\))?(\{[^}]*\})?(C[CS]|H[A-Z]+|ST|T[aiqRr]|tr[gl]?|r)\b`)

// reservedHeaders route or frame a request, or are set by other lines.
var reservedHeaders = regexp.MustCompile(
	`(?i)^(host|connection|upgrade|te|cookie|authorization|transfer-encoding|x-real-ip|forwarded|(content|x-forwarded)-.*)$`)

// hasLogFormat reports whether the defaults have the user's own, and it suits a mode.
// One in a frontend's snippet wins by coming after ours.
func (g Global) hasLogFormat(mode Mode) bool {
	if format := settingsIn(g.Defaults, "log-format"); len(format) > 0 {
		return mode == HTTP || !slices.ContainsFunc(format, httpField.MatchString)
	}
	options := strings.Join(settingsIn(g.Defaults, "option"), " ")
	return mode == HTTP && (strings.Contains(options, "httplog clf") || strings.Contains(options, "httpslog"))
}

func (s *section) accessLog(g Global, f Frontend, spares bool) {
	if g.AccessLog == "" {
		return
	}
	log := types.Log{Address: g.AccessLog, Facility: "local0", Level: "info"}
	if g.AccessLog == "stdout" || strings.HasPrefix(g.AccessLog, "file:") {
		log.Address = "stdout"
		log.Format = "raw"
	}
	if g.JSONLog {
		log.Length = jsonLineLength
	}
	s.add(&parsers.Log{}, log)
	s.logFormat(g, f, spares)
	s.option("dontlognull")
	s.act(f.Mode, &actions.SetLogLevel{Level: "silent", Cond: "if", CondTest: handingOff})
}

func (s *section) logFormat(g Global, f Frontend, spares bool) {
	service := "%b"
	if spares {
		service = "%[var(txn.lbctl_service," + rules.ListenerSection(f.Name) + ")]"
	}
	names := strings.NewReplacer("SERVICE", service, "LISTENER", f.Name)
	switch {
	case g.hasLogFormat(f.Mode):
	case g.JSONLog:
		s.set("log-format", quote(names.Replace(jsonFormats[f.Mode])))
	case g.RequestID != "" && f.Mode == HTTP:
		s.set("log-format", quote(names.Replace(textFormats[HTTP])+" %[var(txn.lbctl_id)]"))
	case spares:
		s.set("log-format", quote(names.Replace(textFormats[f.Mode])))
	default:
		s.option(string(f.Mode) + "log")
	}
}

// noteForLog keeps what the JSON format shows of a request as it came, and why HAProxy answered it.
func (s *section) noteForLog(g Global) {
	if g.AccessLog == "" || !g.JSONLog {
		return
	}
	s.comment("The log shows the request as it came, and why HAProxy answered it.")
	s.setVar("lbctl_log_method", "method,bytes(0,32)", "")
	s.setVar("lbctl_log_host", "req.fhdr(host),bytes(0,260)", "")
	s.setVar("lbctl_log_path", "pathq,bytes(0,2000)", "")
	s.line("http-response set-var(txn.lbctl_answered) bool(true)")
	for _, cause := range causes {
		s.line(fmt.Sprintf("http-after-response set-var(txn.lbctl_cause) %s if %s !{ var(txn.lbctl_answered) -m found }",
			quote("str("+cause.words+")"), cause.test))
	}
}

// requestID gives a request and its response an id: a trusted proxy's, if that is one plain word, or else a new one.
func (s *section) requestID(g Global, f Frontend) {
	if g.RequestID == "" {
		return
	}
	s.comment("request_id")
	s.setVar("lbctl_id", "uuid()", "")
	if len(f.Trusted) > 0 {
		s.setVar("lbctl_given", "req.fhdr("+g.RequestID+")", "if lbctl_trusted")
		s.setVar("lbctl_id", "var(txn.lbctl_given)", "if { var(txn.lbctl_given) -m reg '^[!-~]{1,200}$' }")
	}
	s.request(&httpactions.SetHeader{Name: g.RequestID, Fmt: "%[var(txn.lbctl_id)]"})
	s.line("http-after-response set-header " + g.RequestID + " %[var(txn.lbctl_id)] if { var(txn.lbctl_id) -m found }")
}
