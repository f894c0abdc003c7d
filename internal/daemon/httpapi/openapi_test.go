package httpapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/daemon/doctor"
	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/test/schema"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

const asJSON, asLines, asText, asDocument = "application/json", "application/x-ndjson", "text/plain", "application/yaml"

// A route is described by its summary, its parameters as "name: meaning", and the types that it takes and gives.
type route struct {
	summary      string
	parameters   []string
	takes, gives reflect.Type
	in, out      string
	// try is the query and the body of a request that succeeds.
	try [2]string
}

// A document has a schema of its own, or is opaque.
type document = struct{}

var text = reflect.TypeFor[string]()

var described = map[string]route{
	"POST /v1/events": {
		summary: "Apply events, all or nothing. It answers once HAProxy has them. A drain is begun, not awaited.",
		in:      asJSON, takes: reflect.TypeFor[[]Event](), out: asJSON, gives: reflect.TypeFor[Applied](),
		try: [2]string{"", `[{"type": "add", "service": "shop", "id": "b", "address": "127.0.0.1:2", "weight": 5}]`},
	},
	"POST /v1/drain": {
		summary: "Drain or hold, and follow that to its end. The last line has an outcome or an error.",
		in:      asJSON, takes: reflect.TypeFor[Event](), out: asLines, gives: reflect.TypeFor[DrainUpdate](),
		try: [2]string{"", `{"type": "hold", "service": "shop", "id": "a", "timeout": "1s"}`},
	},
	"PUT /v1/owners/{name}": {
		summary:    "Replace an owner's rows with a document of services, in YAML or JSON: see services.schema.json.",
		parameters: []string{"name: The owner.", "file: The document's name, for errors.", "cause: Why, for the record."},
		in:         asDocument, takes: text, out: asJSON, gives: reflect.TypeFor[Applied](), try: [2]string{"", "services: [{name: shop, balance: uri}]"},
	},
	"POST /v1/diff": {
		summary:    "Show what a config file, or with an owner a document of services, would change.",
		parameters: []string{"owner: Whose services the document has.", "file: The document's name, for errors."},
		in:         asDocument, takes: text, out: asJSON, gives: reflect.TypeFor[lb.Preview](), try: [2]string{"?owner=x", "services: [{name: x}]"},
	},
	"GET /v1/owners/{name}": {
		summary: "An owner's rows, as a document that PUT takes. Over TCP it always needs the token.", parameters: []string{"name: The owner."},
		out: asJSON, gives: reflect.TypeFor[document](),
	},
	"GET /v1/routes":  {summary: "The routes in force, in the order of matching.", out: asJSON, gives: reflect.TypeFor[[]lb.RouteStatus]()},
	"POST /v1/reload": {summary: "Reload this member's HAProxy.", out: asJSON, gives: reflect.TypeFor[lb.HAProxyStatus]()},
	"POST /v1/doctor": {summary: "What the daemon can read, bind and reach, with the cures.", out: asJSON, gives: reflect.TypeFor[[]doctor.Finding]()},
	"POST /v1/backup": {summary: "A copy of the state, with its secrets.", out: asJSON, gives: reflect.TypeFor[document]()},
	"POST /v1/restore": {
		summary: "Return the state to such a copy.", in: asJSON, takes: reflect.TypeFor[document](), out: asJSON, gives: reflect.TypeFor[Applied](),
		try: [2]string{"", `{"lbctl_backup": 1, "state": {"secret": "c2VjcmV0", "definitions": [{"owner": "x", "service": {"name": "x"}}]}}`},
	},
	"DELETE /v1/members/{name}": {summary: "Retire a member of the fleet.", parameters: []string{"name: The member."}, out: asJSON, gives: reflect.TypeFor[fleet.Status]()},
	"GET /v1/status": {
		summary: "The whole state, or what it has of some services and of the whole balancer.",
		parameters: []string{
			"service: A service. It may be given several times.",
			"wait: How long to wait first, such as 30s, for endpoints of that one service to serve.", "serving: How many of them.",
		},
		out: asJSON, gives: reflect.TypeFor[Status](),
	},
	"GET /v1/endpoints": {
		summary: "Some endpoints: of a service, on a node, or at an IP address.",
		parameters: []string{
			"service: The service.", "id: One of its endpoints.", "owner: That endpoint's owner.", "node: The node.", "address: The IP address.",
			"wait: How long to wait for them all to serve, such as 30s.",
		},
		out: asJSON, gives: reflect.TypeFor[[]lb.EndpointStatus](), try: [2]string{"?service=shop"},
	},
	"GET /v1/events": {
		summary: "The records of what has happened, oldest first.",
		parameters: []string{
			"service: Only those about this service.", "id: Only those about this endpoint of it.", "owner: Only those about this owner's rows.",
			"since: Only those from this time, as in RFC 3339.", "until: Only those up to this time.", "last: Only this many from the past.", "follow: Go on as they happen, unless this is false.",
		},
		out: asLines, gives: reflect.TypeFor[lb.Record](),
	},
	"GET /v1/why": {
		summary: "Where traffic stops.", parameters: []string{
			"subject: A service, SERVICE/ID, node, container or URL.", "method: For a URL, the request's. Default GET.",
			"header: For a URL, one as in X-Beta: yes. It can be repeated.", "client: For a URL, the client's IP address.",
		},
		out: asJSON, gives: reflect.TypeFor[[]lb.Explanation](), try: [2]string{"?subject=shop"},
	},
	"GET /v1/traffic": {
		summary: "What HAProxy's current worker has sent to each endpoint of a service.", parameters: []string{"service: The service. Default: all."},
		out: asJSON, gives: reflect.TypeFor[[]inspect.Traffic](), try: [2]string{"?service=shop"},
	},
	"GET /healthz": {summary: "lbctl is alive.", out: asText, gives: text},
	"GET /readyz":  {summary: "HAProxy is confirmed to be serving.", parameters: []string{"sources: If present, each source must also have synced once."}, out: asText, gives: text},
	"GET /metrics": {summary: "Metrics, for Prometheus.", out: asText, gives: text},
}

type media map[string]struct {
	Schema *jsonschema.Schema `json:"schema"`
}

type body struct {
	Description string `json:"description"`
	Content     media  `json:"content"`
}

type parameter struct {
	Name        string             `json:"name"`
	In          string             `json:"in"`
	Required    bool               `json:"required,omitempty"`
	Description string             `json:"description"`
	Schema      *jsonschema.Schema `json:"schema"`
}

type operation struct {
	Summary    string          `json:"summary"`
	Parameters []parameter     `json:"parameters,omitempty"`
	Request    *body           `json:"requestBody,omitempty"`
	Responses  map[string]body `json:"responses"`
}

func (r route) operation(path string, g *schema.Generator) operation {
	bodyOf := func(description, kind string, t reflect.Type) body {
		if kind == asLines {
			description += " The schema is that of each line."
		}
		return body{Description: description, Content: media{kind: {g.Of(t)}}}
	}
	o := operation{Summary: r.summary, Responses: map[string]body{
		"200": bodyOf("Done.", r.out, r.gives), "default": bodyOf("A failure. docs/api.md says what each status means.", asJSON, reflect.TypeFor[failure]()),
	}}
	if r.takes != nil {
		o.Request = new(bodyOf("At most 64 MiB.", r.in, r.takes))
	}
	for _, line := range r.parameters {
		p := parameter{In: "query", Schema: g.Of(text)}
		p.Name, p.Description, _ = strings.Cut(line, ": ")
		if strings.Contains(path, "{"+p.Name+"}") {
			p.In = "path"
			p.Required = true
		}
		o.Parameters = append(o.Parameters, p)
	}
	return o
}

func TestTheOpenAPIDescriptionIsTheCodes(t *testing.T) {
	require.Equal(t, slices.Sorted(maps.Keys(new(API).routes())), slices.Sorted(maps.Keys(described)))
	g := schema.New(t, "#/components/schemas/", false)
	paths := map[string]map[string]operation{}
	for _, pattern := range slices.Sorted(maps.Keys(described)) {
		method, path, _ := strings.Cut(pattern, " ")
		if paths[path] == nil {
			paths[path] = map[string]operation{}
		}
		paths[path][strings.ToLower(method)] = described[pattern].operation(path, g)
	}
	schema.Hold(t, "api/openapi.json", json.RawMessage(`{"openapi": "3.1.0",
		"info": {"title": "lbctl", "version": "1", "description": "On lbctl.sock in the state folder, which needs no token, and on admin.listen. Later releases may add routes and fields."},
		"security": [{}, {"token": []}], "paths": `+schema.JSON(paths)+`,
		"components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": `+schema.JSON(g.Named)+`}}`))
}

func TestRealRequestsAndAnswersFitTheDescription(t *testing.T) {
	api := &API{Controller: testbed.Serve(t, testbed.Shop(testbed.StartApp(t, "a"))).Controller}
	g := schema.New(t, "#/$defs/", false)
	for _, pattern := range slices.Backward(slices.Sorted(maps.Keys(described))) { // the changes first
		r := described[pattern]
		method, path, _ := strings.Cut(strings.Replace(pattern, "{name}", "x", 1), " ")
		answer := httptest.NewRecorder()
		api.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path+r.try[0], strings.NewReader(r.try[1])))
		if method == http.MethodDelete { // there is no fleet
			r.gives = reflect.TypeFor[failure]()
		} else {
			require.Equal(t, http.StatusOK, answer.Code, "%s: %s", pattern, answer.Body)
		}
		assert.Contains(t, answer.Header().Get("Content-Type"), r.out, pattern)
		if r.in == asJSON {
			require.NoError(t, g.Check(r.takes, r.try[1]), pattern)
		}
		for line := range strings.Lines(answer.Body.String()) {
			if r.out != asText {
				require.NoError(t, g.Check(r.gives, line), pattern)
			}
		}
	}
	assert.Error(t, g.Check(reflect.TypeFor[Status](), `{"revision": "one"}`))
}
