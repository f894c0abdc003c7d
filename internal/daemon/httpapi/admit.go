package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// smallBody is the most that is taken without waiting for a turn. Every ordinary event and drain is within it.
	smallBody = 64 << 10
	// turnLimit bounds the wait for a turn, and uploadLimit the time that a client then has to send its body.
	turnLimit   = 2 * time.Minute
	uploadLimit = time.Minute
)

// largeTurn is held by the one large request that is being served. It is the process's, as memory is.
var largeTurn = make(chan struct{}, 1)

// admit reads a request's body. Large requests take turns, so that several take no more memory
// than one. Unless it fails, call done when the request has been served.
func admit(w http.ResponseWriter, r *http.Request) (body []byte, done func(), err error) {
	start, err := io.ReadAll(io.LimitReader(r.Body, smallBody+1))
	if err != nil {
		return nil, nil, err
	}
	if len(start) <= smallBody && !mayHaveAliases(r, start) {
		return start, func() {}, nil
	}

	select {
	case largeTurn <- struct{}{}:
	case <-r.Context().Done():
		return nil, nil, r.Context().Err()
	case <-time.After(turnLimit):
		const message = "other large requests have taken the limit of 2 minutes, so nothing was changed: try again"
		return nil, nil, &Error{Status: http.StatusServiceUnavailable, Message: message}
	}
	done = func() { <-largeTurn }
	if len(start) <= smallBody {
		return start, done, nil
	}
	body, err = readRest(w, r, start)
	if err != nil {
		done()
		return nil, nil, err
	}
	return body, done, nil
}

// mayHaveAliases reports whether a small body could be YAML that expands to a large one.
func mayHaveAliases(r *http.Request, body []byte) bool {
	isJSON := r.URL.Path == "/v1/events" || r.URL.Path == "/v1/drain"
	return !isJSON && bytes.ContainsRune(body, '&') && bytes.ContainsRune(body, '*')
}

// readRest returns the whole of a body whose start has been read. A client that stalls cannot keep the turn.
func readRest(w http.ResponseWriter, r *http.Request, start []byte) ([]byte, error) {
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(uploadLimit))
	body := bytes.NewBuffer(start)
	body.Grow(int(max(r.ContentLength, 0)))
	_, err := body.ReadFrom(r.Body)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &Error{Status: http.StatusRequestTimeout, Message: "the body did not arrive within the limit of 1 minute"}
	}
	_ = connection.SetReadDeadline(time.Time{})
	return body.Bytes(), err
}
