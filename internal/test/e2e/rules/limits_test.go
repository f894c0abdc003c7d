package rules_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// padding returns so many headers, with about so many bytes in all.
func padding(count, bytes int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf("Pad-%d: x%s", i, strings.Repeat("x", bytes/count)))
	}
	return lines
}

// answerAsAsked gives as many headers and as long a body as the request's header Shape says.
func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	var status, count, bytes, body int
	_, _ = fmt.Sscan(r.Header.Get("Shape"), &status, &count, &bytes, &body)
	for i := range count {
		w.Header().Add([]string{"Set-Cookie", "Remote-Groups"}[i%2], "x"+strings.Repeat("x", bytes/count))
	}
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	_, _ = io.WriteString(w, strings.Repeat("x", body))
}

// HAProxy takes 101 headers, and buffers of 16, 24, 32 and 40 KiB. Its Lua calls check little of that.
func TestNoSizeOrCountAroundALimitEndsAWorkerOrLosesAHeader(t *testing.T) {
	t.Parallel()
	verifier := testbed.ServeHTTP(t, "login", nil, answerAsAsked)
	app := testbed.ServeHTTP(t, "a", nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, len(r.Header["Remote-Groups"]), r.Header.Get("Added"))
	})
	copied := []string{"Remote-Groups"}
	kinds := map[string]lb.Rules{
		"url":     {ForwardAuth: &lb.ForwardAuth{URL: "http://" + verifier.Address, CopyHeaders: copied, SignIn: "https://{host}/?rd={escaped_uri}"}},
		"service": {ForwardAuth: &lb.ForwardAuth{Service: "login", CopyHeaders: copied}},
		"basic":   {BasicAuth: &lb.BasicAuth{Users: []string{testbed.APR1User, testbed.SHAUser}}},
		"headers": {RequestHeaders: testbed.Pairs{"Added": "!"}, ResponseHeaders: testbed.Pairs{"Added": "!"}},
		"body":    {MaxBody: 30_000},
		"respond": {Respond: &lb.Respond{Body: strings.Repeat("x", 4000)}},
	}
	names := slices.Sorted(maps.Keys(kinds))
	shop := lb.Service{Name: "shop", Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{app}}
	for _, name := range names {
		shop.Routes = append(shop.Routes, lb.Route{Host: name, Rules: kinds[name]})
	}
	names = append(names, "page")
	b := testbed.Serve(t)
	b.Put("team", shop, lb.Service{Name: "login", Health: shop.Health, Endpoints: []lb.Endpoint{verifier}},
		lb.Service{Name: "down", Routes: []lb.Route{{Host: "page"}}, Rules: lb.Rules{ErrorPages: map[int]string{503: strings.Repeat("x", 12_000)}}})
	b.Settle()
	worker := b.Worker()

	random := rand.New(rand.NewPCG(23, 1))
	near := func(spread int, limits ...int) int {
		return max(limits[random.IntN(len(limits))]+random.IntN(2*spread)-spread, 0)
	}
	count := func() int { return near(12, 0, 0, 84, 100) }
	size := func() int {
		return near(700, 0, 0, 0, 0, 1<<10, 8<<10, 15<<10, 16<<10, 22<<10, 23<<10, 24<<10, 32<<10, 40<<10)
	}
	statuses := map[int]int{}
	for i := range 2100 {
		kind, answered := names[i%len(names)], count()
		c := chunked("POST "+kind+"/"+strings.Repeat("%", size()/4*(i%3/2))+"25", size())
		shape := fmt.Sprintln([]int{200, 200, 401, 403}[random.IntN(4)], answered, size(), size())
		c.Header = append(c.Header, "Shape: "+strings.TrimSpace(shape), testbed.Login("apr"+strings.Repeat("x", near(4, 0, 0, 250)), strings.Repeat("p", near(4, 256))))
		c.Header = append(c.Header, padding(count(), size())...)
		response, err := c.Try(b)
		if err != nil { // a refusal may cut the client off as it writes
			continue
		}
		statuses[response.Status]++
		switch {
		case response.Status != http.StatusOK:
		case kind == "url" || kind == "service":
			require.Equal(t, fmt.Sprint(answered/2), response.Body, i)
			require.Len(t, response.Header["Set-Cookie"], (answered+1)/2, i)
		case kind == "headers":
			require.Equal(t, "0!!", response.Body+response.Header.Get("Added"), i)
		case kind == "basic":
			require.Fail(t, "a wrong password has passed", i)
		}
	}
	t.Log(statuses)
	assert.Equal(t, worker, b.Worker())
	assert.Equal(t, "0", b.Reply("url/"))
	assert.Subset(t, slices.Collect(maps.Keys(statuses)), []int{200, 302, 400, 401, 403, 413, 431, 503})
}
