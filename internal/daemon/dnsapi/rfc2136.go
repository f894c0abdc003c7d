package dnsapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/libdns/libdns"
	"github.com/miekg/dns"

	"github.com/lbctl/lbctl/internal/input/config"
)

// An updater sends signed updates to a zone's primary server. It writes TXT records alone.
type updater struct{ config.DNS }

const (
	updateLimit = 30 * time.Second
	// clockSlack is how many seconds the two clocks may differ by, as RFC 8945 advises.
	clockSlack = 300
)

func (u *updater) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	update := new(dns.Msg).SetUpdate(zone)
	update.Insert(asTXT(zone, records))
	return records, u.send(ctx, update)
}

func (u *updater) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	update := new(dns.Msg).SetUpdate(zone)
	update.Remove(asTXT(zone, records))
	return records, u.send(ctx, update)
}

func asTXT(zone string, records []libdns.Record) (list []dns.RR) {
	for _, record := range records {
		rr := record.RR()
		header := dns.RR_Header{Name: libdns.AbsoluteName(rr.Name, zone), Rrtype: dns.TypeTXT, Ttl: uint32(rr.TTL.Seconds())}
		list = append(list, &dns.TXT{Hdr: header, Txt: []string{rr.Data}})
	}
	return list
}

func (u *updater) send(ctx context.Context, update *dns.Msg) error {
	server := u.Server
	if _, _, err := net.SplitHostPort(server); err != nil {
		server = net.JoinHostPort(strings.Trim(server, "[]"), "53")
	}
	key := dns.CanonicalName(u.KeyName)
	update.SetTsig(key, dns.Fqdn(string(cmp.Or(u.KeyAlgorithm, config.HMACSHA256))), clockSlack, time.Now().Unix())
	client := dns.Client{Net: "tcp", Timeout: updateLimit, TsigSecret: map[string]string{key: u.Key}}
	reply, _, err := client.ExchangeContext(ctx, update, server)
	switch {
	case errors.Is(err, dns.ErrAuth) || errors.Is(err, dns.ErrSig) || reply != nil && reply.Rcode == dns.RcodeNotAuth:
		return fmt.Errorf("%s does not take the key for that zone: check key_name, key, key_algorithm and the clock", server)
	case err != nil:
		return err
	case reply.Rcode != dns.RcodeSuccess:
		return fmt.Errorf("%s answers %s", server, dns.RcodeToString[reply.Rcode])
	default:
		return nil
	}
}
