package httpapi

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func serve(ctx context.Context, api *API, request string, body io.Reader) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	answer := httptest.NewRecorder()
	api.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(ctx, method, path, body))
	return answer
}

func TestLargeRequestsTakeTurnsAndSmallOnesDoNotWait(t *testing.T) {
	admitted := func(ctx context.Context, path, text string) (done func(), err error) {
		body, done, err := admit(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "PUT", path, strings.NewReader(text)))
		if err == nil {
			assert.Equal(t, text, string(body))
		}
		return done, err
	}
	large := strings.Repeat("0123456789", smallBody)
	done, err := admitted(t.Context(), "/v1/owners/a", large)
	require.NoError(t, err)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = admitted(impatient, "/v1/events", large)
	require.ErrorIs(t, err, context.Canceled)
	_, err = admitted(impatient, "/v1/owners/b", "x-: &a []\nservices: *a")
	require.ErrorIs(t, err, context.Canceled)
	_, err = admitted(impatient, "/v1/owners/b", "services: []")
	require.NoError(t, err)
	_, err = admitted(impatient, "/v1/drain", `{"cause": "a && rm *"}`)
	require.NoError(t, err)

	done()
	done, err = admitted(t.Context(), "/v1/owners/b", large)
	require.NoError(t, err)
	done()
}

func TestNoAnswerEchoesAHugeRequest(t *testing.T) {
	t.Parallel()
	api := &API{Controller: lbtest.New(t, lb.Config{}).Controller}
	huge := strings.Repeat("1", 100_000)
	for _, event := range []string{`{"@": 1}`, `{"weight": @}`, `{"type": "@"}`, `{"timeout": "0.@"}`, `{"type": "hold", "node": "@"}`} {
		event = strings.ReplaceAll(event, "@", huge)
		for request, body := range map[string]string{"POST /v1/drain": event, "POST /v1/events": "[" + event + "]"} {
			answer := serve(t.Context(), api, request, strings.NewReader(body))
			assert.Equal(t, http.StatusBadRequest, answer.Code, "%.40s", body)
			assert.Less(t, answer.Body.Len(), 1000, "%.200s", answer.Body)
		}
	}

	manyFaults := "services: []\ncertificates: [" + strings.Repeat("{},", 5000) + "]"
	answer := serve(t.Context(), api, "PUT /v1/owners/team", strings.NewReader(manyFaults))
	assert.Equal(t, http.StatusUnprocessableEntity, answer.Code)
	assert.Less(t, answer.Body.Len(), 70<<10)
	assert.Contains(t, answer.Body.String(), "more bytes are left out")
}
