package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/lbctl/lbctl/lb"
)

// Question is a subject to explain and, for a URL, more of the request.
type Question struct {
	Subject, Method, Client string
	// Headers are each "Name: value".
	Headers []string
}

func (q Question) query() url.Values {
	return url.Values{"subject": {q.Subject}, "method": {q.Method}, "client": {q.Client}, "header": q.Headers}
}

func (a *API) explain(ctx context.Context, query url.Values) ([]lb.Explanation, error) {
	r := lb.Request{URL: query.Get("subject"), Method: query.Get("method"), Header: http.Header{}}
	client := query.Get("client")
	if !strings.Contains(r.URL, "://") {
		if r.Method+client != "" || query.Has("header") {
			return nil, &lb.FieldError{Field: "subject", Err: errors.New("must be a URL, to go with a method, header or client")}
		}
		return a.Controller.Explain(ctx, r.URL)
	}

	for _, header := range query["header"] {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, &lb.FieldError{Field: "header", Err: errors.New(`must be a name and a value, as in "X-Beta: yes"`)}
		}
		r.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if client != "" {
		var err error
		if r.Client, err = netip.ParseAddr(client); err != nil {
			return nil, &lb.FieldError{Field: "client", Err: fmt.Errorf("%.60q is not an IP address", client)}
		}
	}
	return a.Controller.ExplainRequest(ctx, r)
}
