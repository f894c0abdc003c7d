package acme

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mholt/acmez/v3"
	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	requestLimit = 30 * time.Second
	orderLimit   = 10 * time.Minute
)

// A client talks to one authority, for all hosts.
type client struct {
	Authority
	store Store

	// mu is held while the account is being made. attempts spaces those that fail, and attempted is when the last began.
	mu        sync.Mutex
	attempts  *wake.Backoff
	attempted time.Time
}

// connect reads the CA file anew. Its connections are not kept, since orders are rare.
func (c *client) connect() (*protocol.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if c.CAFile != "" {
		text, err := certs.ReadAuthorities(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		roots.AppendCertsFromPEM([]byte(text))
	}
	transport := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}
	return &protocol.Client{
		Directory:  c.Directory,
		HTTPClient: &http.Client{Transport: transport, Timeout: requestLimit},
		UserAgent:  "lbctl",
	}, nil
}

// account returns ours, and makes it if need be. A failure here is no host's, so it has a problem and a back-off of its own.
func (c *client) account(ctx context.Context) (protocol.Account, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempts == nil {
		c.attempts = new(wake.NewBackoff(2*time.Second, 10*time.Minute))
	}
	if hurried, _ := c.store.Hurried(); time.Now().Before(c.attempts.At) && hurried.Before(c.attempted) {
		return protocol.Account{}, errors.New("it is too soon to try again")
	}

	c.attempted = time.Now()
	account, err := c.findAccount(ctx)
	switch {
	case err == nil:
		c.attempts.Reset()
		c.store.Report(nil)
	case !errors.Is(err, ErrTaken) && ctx.Err() == nil:
		c.attempts.Fail()
		c.store.Report(fmt.Errorf("no certificate can be ordered from %s: %w", c.Directory, err))
	}
	return account, err
}

func (c *client) findAccount(ctx context.Context) (protocol.Account, error) {
	server, err := c.connect()
	if err == nil {
		_, err = server.GetDirectory(ctx)
	}
	if err != nil {
		return protocol.Account{}, err
	}
	if stored := c.store.Account(c.Directory); stored.URL != "" {
		return stored.open()
	}

	unlock, err := c.store.Lock(ctx, "account")
	if err != nil {
		return protocol.Account{}, err
	}
	defer unlock()
	stored := c.store.Account(c.Directory)
	if stored.URL != "" {
		return stored.open()
	}
	return c.register(ctx, server, stored)
}

// register stores the key first, since a binding may be good for only one.
func (c *client) register(ctx context.Context, server *protocol.Client, stored Account) (protocol.Account, error) {
	if stored.Key == nil {
		_, stored.Key = newKey()
		if err := c.store.Save(ctx, Change{Accounts: []Account{stored}}); err != nil {
			return protocol.Account{}, err
		}
	}
	account, err := stored.open()
	if err != nil {
		return account, err
	}
	account.Status = ""
	account.TermsOfServiceAgreed = true
	if c.Email != "" {
		account.Contact = []string{"mailto:" + c.Email}
	}
	if c.KeyID != "" {
		binding := protocol.EAB{KeyID: c.KeyID, MACKey: strings.TrimRight(c.HMACKey, "=")}
		if err := account.SetExternalAccountBinding(ctx, server, binding); err != nil {
			return account, err
		}
	}
	if account, err = server.NewAccount(ctx, account); err != nil {
		return account, err
	}
	stored.URL = account.Location
	return account, c.store.Save(ctx, Change{Accounts: []Account{stored}})
}

func (a Account) open() (protocol.Account, error) {
	key, err := x509.ParsePKCS8PrivateKey(a.Key)
	signer, ok := key.(crypto.Signer)
	if !ok {
		return protocol.Account{}, fmt.Errorf("the account's key is damaged: %w", err)
	}
	return protocol.Account{Status: protocol.StatusValid, PrivateKey: signer, Location: a.URL}, nil
}

// newKey also returns it in PKCS #8. Neither step can fail for this curve.
func newKey() (crypto.Signer, []byte) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return key, der
}

// solvers go by the type of their challenge.
type solvers = map[string]acmez.Solver

// obtain returns a chain and its key, which is new each time.
func (c *client) obtain(ctx context.Context, account protocol.Account, h Host, solvers solvers) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, orderLimit)
	defer cancel()
	server, err := c.connect()
	if err != nil {
		return "", err
	}
	key, der := newKey()
	request, err := acmez.NewCSR(key, []string{h.Name})
	if err != nil {
		return "", err
	}
	order, err := acmez.OrderParametersFromCSR(account, request)
	if err != nil {
		return "", err
	}
	if directory, _ := server.GetDirectory(ctx); directory.RenewalInfo != "" && h.Count == 1 {
		// That frees it from rate limits. Only the first try says so, in case that is what fails.
		order.Replaces = h.from(c.Directory).leaf()
	}

	chains, err := (&acmez.Client{Client: server, ChallengeSolvers: solvers}).ObtainCertificate(ctx, order)
	if err != nil {
		c.forgetLostAccount(ctx, err)
		return "", err
	}
	if len(chains) == 0 {
		return "", errors.New("the authority sent no certificate")
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	bundle, err := certs.Parse(string(chains[0].ChainPEM) + "\n" + string(keyPEM))
	if err != nil || (Certificate{PEM: bundle.PEM}).leaf() == nil {
		return "", fmt.Errorf("the authority's certificate cannot be used: %w", cmp.Or(err, os.ErrInvalid))
	}
	return bundle.PEM, nil
}

// forgetLostAccount has the key registered anew, if an error says that the authority no longer knows it.
func (c *client) forgetLostAccount(ctx context.Context, err error) {
	if problem := (protocol.Problem{}); errors.As(err, &problem) && problem.Type == protocol.ProblemTypeAccountDoesNotExist {
		stored := c.store.Account(c.Directory)
		stored.URL = ""
		_ = c.store.Save(ctx, Change{Accounts: []Account{stored}}) // or else the next order finds the same
	}
}

func (c *client) advice(ctx context.Context, leaf *x509.Certificate) (protocol.RenewalInfo, error) {
	server, err := c.connect()
	if err != nil {
		return protocol.RenewalInfo{}, err
	}
	return server.GetRenewalInfo(ctx, leaf)
}

// byHAProxy has nothing to do, since HAProxy answers every token of a host that is being ordered.
type byHAProxy struct{}

func (byHAProxy) Present(context.Context, protocol.Challenge) error { return nil }
func (byHAProxy) CleanUp(context.Context, protocol.Challenge) error { return nil }

func describe(p protocol.Problem) string {
	text := fmt.Sprintf("the authority says: %s (%s)", p.Detail, strings.TrimPrefix(p.Type, protocol.ProblemTypeNamespace))
	for _, sub := range p.Subproblems {
		text += "; " + sub.Detail
	}
	return text
}
