package stack

import (
	"errors"
	"strings"
)

// This file carries over Traefik's middleware "headers".

var (
	// headerValues has lbctl's label for each option that gives a value.
	headerValues = map[string]string{
		"accesscontrolalloworiginlist":    "cors.origins",
		"accesscontrolallowmethods":       "cors.methods",
		"accesscontrolallowheaders":       "cors.headers",
		"accesscontrolexposeheaders":      "cors.expose_headers",
		"accesscontrolallowcredentials":   "cors.credentials",
		"contentsecuritypolicy":           "response_headers.content-security-policy",
		"contentsecuritypolicyreportonly": "response_headers.content-security-policy-report-only",
		"custombrowserxssvalue":           "response_headers.x-xss-protection",
		"customframeoptionsvalue":         "response_headers.x-frame-options",
		"permissionspolicy":               "response_headers.permissions-policy",
		"referrerpolicy":                  "response_headers.referrer-policy",
		"sslredirect":                     "redirect_https",
	}
	// headerSwitches has the label and the value for each that is on or off. An option that gives the value wins.
	headerSwitches = map[string][2]string{
		"browserxssfilter":   {"response_headers.x-xss-protection", "1; mode=block"},
		"contenttypenosniff": {"response_headers.x-content-type-options", "nosniff"},
		"framedeny":          {"response_headers.x-frame-options", "DENY"},
	}
)

var errHosts = errors.New("lbctl has nothing like allowedHosts: give the route just those hosts")

func (m *middleware) headers() error {
	for option, header := range headerSwitches {
		if m.options[option] == "true" {
			m.out[header[0]] = header[1]
		}
	}
	for _, option := range keysOf(m.options) {
		value := m.options[option]
		switch kind, name, _ := strings.Cut(option, "."); {
		case headerValues[option] != "":
			m.out[headerValues[option]] = value
		case kind == "customrequestheaders":
			m.out["request_headers."+name] = value
		case kind == "customresponseheaders":
			m.out["response_headers."+name] = value
		case option == "accesscontrolmaxage":
			m.out["cors.max_age"] = withUnit(value)
		case option == "stsseconds" && value != "0":
			m.out["response_headers.strict-transport-security"] = m.strictTransport()
		case option == "allowedhosts":
			return errHosts
		case headerSwitches[option][0] != "" || strings.HasPrefix(option, "sts") || option == "forcestsheader" ||
			option == "addvaryheader":
		default:
			m.differs(m.subject, "its %s is left out", option)
		}
	}
	return nil
}

func (m *middleware) strictTransport() string {
	value := "max-age=" + m.options["stsseconds"]
	if m.options["stsincludesubdomains"] == "true" {
		value += "; includeSubDomains"
	}
	if m.options["stspreload"] == "true" {
		value += "; preload"
	}
	return value
}
