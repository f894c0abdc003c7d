// Package httpapi is lbctl's HTTP API: the server, and the client that the commands use.
package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/fleet"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb"
)

// Event is [lb.Event] as it is sent.
type Event struct {
	Type    string `json:"type"`
	Service string `json:"service,omitempty"`
	ID      string `json:"id,omitempty"`
	Owner   string `json:"owner,omitempty"`
	Address string `json:"address,omitempty"`
	Node    string `json:"node,omitempty"`
	// Weight is a pointer so that 0 can be refused, and not taken for the default.
	Weight  *int   `json:"weight,omitempty"`
	Run     string `json:"run,omitempty"`
	Timeout string `json:"timeout,omitempty"`
	Cut     bool   `json:"cut,omitempty"`
	Cause   string `json:"cause,omitempty"`

	Shift       *lb.Shift       `json:"shift,omitempty"`
	Maintenance *lb.Maintenance `json:"maintenance,omitempty"`
}

func (e Event) decode(caller, cause string) (lb.Event, error) {
	out := lb.Event{
		Type:    lb.EventType(strings.ToLower(e.Type)),
		Service: e.Service,
		ID:      e.ID,
		Owner:   e.Owner,
		Address: e.Address,
		Node:    e.Node,
		Run:     e.Run,
		Cut:     e.Cut,
		Caller:  caller,
		Cause:   cmp.Or(e.Cause, cause),

		Shift:       e.Shift,
		Maintenance: e.Maintenance,
	}
	if e.Weight != nil {
		out.Weight = *e.Weight
		if out.Weight == 0 {
			return out, &lb.FieldError{Field: "weight", Err: config.ErrZeroWeight}
		}
	}
	if e.Timeout != "" {
		timeout, err := config.ParseDuration(e.Timeout)
		if err != nil {
			return out, &lb.FieldError{Field: "timeout", Err: err}
		}
		out.Timeout = timeout
		if timeout == 0 {
			out.Timeout = 1 // at once, where 0 would mean the default
		}
	}
	return out, nil
}

// Applied is the answer to a change that HAProxy is confirmed to have.
type Applied struct {
	Revision lb.Revision `json:"revision"`
	// Problems says, after an apply, what is not in force in its services.
	Problems []lb.Problem `json:"problems,omitempty"`
}

// DrainUpdate is one line of the answer to a drain. The last has an outcome, or an error.
type DrainUpdate struct {
	drain.Result
	Error string `json:"error,omitempty"`
}

// failure is the body of every answer that is not a success.
type failure struct {
	Error string `json:"error"`
}

// Error is the API's refusal of a request. One that is the caller's fault matches [lb.ErrInvalid].
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is reports whether the status stands for target.
func (e *Error) Is(target error) bool {
	switch target {
	case lb.ErrNotFound:
		return e.Status == http.StatusNotFound
	case lb.ErrRejected:
		return e.Status == http.StatusUnprocessableEntity
	default:
		return target == lb.ErrInvalid && e.Status >= 400 && e.Status < 500
	}
}

func badRequest(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

// maxMessage bounds the text of a refusal, which can have a line for each row that was rejected.
const maxMessage = 64 << 10

// messageOf returns an error's text, cut to maxMessage at the end of a line where it can be.
func messageOf(err error) string {
	message := secret.Redact(err.Error())
	if len(message) <= maxMessage {
		return message
	}
	kept := message[:maxMessage]
	if end := strings.LastIndexByte(kept, '\n'); end > 0 {
		kept = kept[:end]
	}
	return fmt.Sprintf("%s\n(%d more bytes are left out)", kept, len(message)-len(kept))
}

func statusOf(err error) int {
	var refusal *Error
	switch {
	case errors.As(err, &refusal):
		return refusal.Status
	case errors.Is(err, fleet.ErrUnconfirmed):
		return http.StatusGatewayTimeout
	case errors.Is(err, lb.ErrStorage):
		return http.StatusInsufficientStorage
	case errors.Is(err, lb.ErrRejected) && !errors.As(err, new(config.Error)):
		return http.StatusUnprocessableEntity
	case errors.Is(err, lb.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, lb.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, lb.ErrAmbiguous), errors.Is(err, lb.ErrNotOwner):
		return http.StatusConflict
	case errors.Is(err, lb.ErrClosed), errors.Is(err, lb.ErrUnreachable), errors.Is(err, fleet.ErrUnavailable):
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

func selectorQuery(s lb.Selector) url.Values {
	query := url.Values{}
	fields := map[string]string{
		"service": s.Service,
		"id":      s.ID,
		"owner":   s.Owner,
		"node":    s.Node,
		"address": s.Address,
	}
	for name, value := range fields {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

func selectorFrom(q url.Values) lb.Selector {
	return lb.Selector{
		Service: q.Get("service"),
		ID:      q.Get("id"),
		Owner:   q.Get("owner"),
		Node:    q.Get("node"),
		Address: q.Get("address"),
	}
}
