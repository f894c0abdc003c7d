package dnsapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/libdns/cloudflare"
	"github.com/libdns/libdns"
	"github.com/libdns/route53"

	"github.com/lbctl/lbctl/internal/input/config"
)

// cloudflareAPI is the library's provider,
// which in v0.2.2 takes a failed search for a record to mean that there is none to delete.
type cloudflareAPI struct{ token string }

func (c *cloudflareAPI) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return (&cloudflare.Provider{APIToken: c.token}).AppendRecords(ctx, zone, records)
}

func (c *cloudflareAPI) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	var w witness
	deleted, err := (&cloudflare.Provider{APIToken: c.token, HTTPClient: &w}).DeleteRecords(ctx, zone, records)
	return deleted, cmp.Or(err, w.failure)
}

// A witness is an HTTP client that remembers its last failure.
type witness struct{ failure error }

func (w *witness) Do(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.failure = err
	} else if response.StatusCode >= http.StatusBadRequest {
		w.failure = fmt.Errorf("the API answers %s", response.Status)
	}
	return response, err
}

// route53API is the library's provider, which in v1.6.2 ends the process if AWS's own settings cannot be read.
type route53API struct{ provider *route53.Provider }

func newRoute53(d config.DNS) *route53API {
	return &route53API{provider: &route53.Provider{
		AccessKeyId:     d.AccessKeyID,
		SecretAccessKey: d.SecretAccessKey,
		Region:          cmp.Or(d.Region, "us-east-1"), // the service is global, and that stands for AWS's main partition
		HostedZoneID:    d.HostedZoneID,
		Logger:          slog.New(slog.DiscardHandler),
	}}
}

func (r *route53API) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	if _, err := awsconfig.LoadDefaultConfig(ctx); err != nil {
		return nil, err
	}
	return r.provider.AppendRecords(ctx, zone, records)
}

func (r *route53API) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	if _, err := awsconfig.LoadDefaultConfig(ctx); err != nil {
		return nil, err
	}
	return r.provider.DeleteRecords(ctx, zone, records)
}
