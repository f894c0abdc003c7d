package dnsapi_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/acme/dns01"
	"github.com/lbctl/lbctl/internal/daemon/dnsapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
)

// These tests run each hosted provider's client against a mock of its documented API.

// mock takes every request of the default client, so that none leaves the process.
type mock struct{ http.Handler }

func (m mock) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w.Result(), nil
}

func serveDefaultClient(t *testing.T, h http.Handler) {
	http.DefaultClient.Transport = mock{h}
	t.Cleanup(func() { http.DefaultClient.Transport = nil })
}

func providerFor(d config.DNS) dns01.Provider {
	return dns01.Provider{Provider: string(d.Provider), Client: dnsapi.New(d)}
}

func record(value string) dns01.Record {
	return dns01.Record{Zone: "shop.test.", Name: "_acme-challenge.shop.test.", Value: value}
}

// requireBothValues adds two to one name, and deletes them one by one.
func requireBothValues(t *testing.T, p dns01.Provider, values func() []string) {
	t.Helper()
	require.NoError(t, p.Add(t.Context(), record("apex")))
	require.NoError(t, p.Add(t.Context(), record("wildcard")))
	require.ElementsMatch(t, []string{`"apex"`, `"wildcard"`}, values())
	require.NoError(t, p.Remove(t.Context(), record("apex")))
	require.Equal(t, []string{`"wildcard"`}, values())
	require.NoError(t, p.Remove(t.Context(), record("wildcard")))
	require.Empty(t, values())
	require.NoError(t, p.Remove(t.Context(), record("wildcard")), "as after a crash")
}

type cloudflareRecord struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	Content string `json:"content"`
}

func succeed[T any](w http.ResponseWriter, result T) {
	text, _ := json.Marshal(result)
	_, _ = fmt.Fprintf(w, `{"success": true, "errors": [], "result": %s}`, text)
}

func TestCloudflare(t *testing.T) {
	records, isSearchDown := map[string]cloudflareRecord{}, false
	api := http.NewServeMux()
	const path = " api.cloudflare.com/client/v4/zones"
	api.HandleFunc("GET"+path, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer cf-token" {
			http.Error(w, `{"success": false, "errors": [{"code": 9109, "message": "Invalid access token"}]}`, http.StatusForbidden)
			return
		}
		succeed(w, []cloudflareRecord{{ID: "z", Name: strings.TrimSuffix(r.FormValue("name"), ".")}})
	})
	api.HandleFunc("POST"+path+"/z/dns_records", func(w http.ResponseWriter, r *http.Request) {
		added := cloudflareRecord{ID: fmt.Sprint("r", len(records))}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&added))
		added.Name += ".shop.test"
		records[added.ID] = added
		succeed(w, added)
	})
	api.HandleFunc("GET"+path+"/z/dns_records", func(w http.ResponseWriter, r *http.Request) {
		if isSearchDown {
			http.Error(w, `{"success": false, "errors": [{"code": 971, "message": "Please wait"}]}`, http.StatusTooManyRequests)
			return
		}
		isOther := func(have cloudflareRecord) bool { return have.Name != strings.TrimSuffix(r.FormValue("name"), ".") }
		succeed(w, slices.DeleteFunc(slices.Collect(maps.Values(records)), isOther))
	})
	api.HandleFunc("DELETE"+path+"/z/dns_records/{id}", func(w http.ResponseWriter, r *http.Request) {
		delete(records, r.PathValue("id"))
		succeed(w, map[string]string{"id": r.PathValue("id")}) // and none of its other fields
	})
	serveDefaultClient(t, api)

	p := providerFor(config.DNS{Provider: config.Cloudflare, Token: "cf-token"})
	requireBothValues(t, p, func() (values []string) {
		for _, r := range records {
			values = append(values, r.Content)
		}
		return values
	})
	isSearchDown = true
	require.ErrorContains(t, p.Remove(t.Context(), record("apex")), "429")
	wrong := providerFor(config.DNS{Provider: config.Cloudflare, Token: "other-token"})
	require.ErrorContains(t, wrong.Add(t.Context(), record("apex")), "Invalid access token")
}

func TestDuckDNS(t *testing.T) {
	token, wrongToken := strings.Repeat("a", 36), strings.Repeat("f", 36)
	var value string
	api := http.NewServeMux()
	api.HandleFunc("GET www.duckdns.org/update", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("token") != token || strings.TrimSuffix(r.FormValue("domains"), ".duckdns.org") != "home" {
			_, _ = fmt.Fprint(w, "KO")
			return
		}
		if value = r.FormValue("txt"); r.FormValue("clear") == "true" {
			value = ""
		}
		_, _ = fmt.Fprintf(w, "OK\n%s\nUPDATED", value)
	})
	serveDefaultClient(t, api)

	r := dns01.Record{Zone: "duckdns.org.", Name: "_acme-challenge.app.home.duckdns.org.", Value: "proof"}
	p := providerFor(config.DNS{Provider: config.DuckDNS, Token: token})
	assert.True(t, p.HoldsOneValue())
	require.NoError(t, p.Add(t.Context(), r))
	assert.Equal(t, "proof", value)
	require.NoError(t, p.Remove(t.Context(), r))
	assert.Empty(t, value)

	err := providerFor(config.DNS{Provider: config.DuckDNS, Token: wrongToken}).Add(t.Context(), r)
	require.ErrorContains(t, err, "KO")
	assert.NotContains(t, secret.Redact(err.Error()), wrongToken)
}

func mockRoute53(t *testing.T, values *[]string) {
	api := http.NewServeMux()
	api.HandleFunc("GET /2013-04-01/hostedzonesbyname", func(w http.ResponseWriter, r *http.Request) {
		assert.Contains(t, r.Header.Get("Authorization"), "Credential=AKID/")
		_, _ = fmt.Fprint(w, `<ListHostedZonesByNameResponse><HostedZones><HostedZone><Id>/hostedzone/Z</Id><Name>shop.test.</Name>
			<Config><PrivateZone>false</PrivateZone></Config></HostedZone></HostedZones></ListHostedZonesByNameResponse>`)
	})
	api.HandleFunc("GET /2013-04-01/hostedzone/Z/rrset", func(w http.ResponseWriter, _ *http.Request) {
		var sets, records string
		for _, value := range *values {
			records += "<ResourceRecord><Value>" + value + "</Value></ResourceRecord>"
			sets = "<ResourceRecordSet><Name>_acme-challenge.shop.test.</Name><Type>TXT</Type><TTL>60</TTL><ResourceRecords>" +
				records + "</ResourceRecords></ResourceRecordSet>"
		}
		_, _ = fmt.Fprintf(w, `<ListResourceRecordSetsResponse><ResourceRecordSets>%s</ResourceRecordSets>
			<IsTruncated>false</IsTruncated></ListResourceRecordSetsResponse>`, sets)
	})
	api.HandleFunc("POST /2013-04-01/hostedzone/Z/rrset", func(w http.ResponseWriter, r *http.Request) {
		var change struct {
			Action string   `xml:"ChangeBatch>Changes>Change>Action"`
			Values []string `xml:"ChangeBatch>Changes>Change>ResourceRecordSet>ResourceRecords>ResourceRecord>Value"`
		}
		assert.NoError(t, xml.NewDecoder(r.Body).Decode(&change))
		if *values = change.Values; change.Action == "DELETE" {
			*values = nil
		}
		_, _ = fmt.Fprint(w, `<ChangeResourceRecordSetsResponse><ChangeInfo><Id>/change/C</Id><Status>PENDING</Status>
			</ChangeInfo></ChangeResourceRecordSetsResponse>`)
	})
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/none")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", t.TempDir()+"/none")
}

func TestRoute53(t *testing.T) {
	var values []string
	mockRoute53(t, &values)
	settings := config.DNS{Provider: config.Route53, AccessKeyID: "AKID", SecretAccessKey: "aws-secret"}
	requireBothValues(t, providerFor(settings), func() []string { return values })

	t.Setenv("AWS_PROFILE", "missing")
	require.ErrorContains(t, providerFor(settings).Add(t.Context(), record("apex")), "missing", "and the process lives on")
}
