package dnsapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/libdns/libdns"
)

// A command is the user's own program. It gets three more arguments: "present" or "cleanup", the record's name and its value.
type command struct{ words []string }

// quotedOutput is how many of the last bytes that it printed go into an error.
const quotedOutput = 300

func (c *command) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, c.run(ctx, "present", zone, records)
}

func (c *command) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, c.run(ctx, "cleanup", zone, records)
}

func (c *command) run(ctx context.Context, action, zone string, records []libdns.Record) error {
	for _, record := range records {
		rr := record.RR()
		args := slices.Concat(c.words[1:], []string{action, libdns.AbsoluteName(rr.Name, zone), rr.Data})
		cmd := exec.CommandContext(ctx, c.words[0], args...)
		cmd.WaitDelay = time.Second // a child that it leaves may hold the pipe
		out, err := cmd.CombinedOutput()
		if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out[max(len(out)-quotedOutput, 0):]))
		}
	}
	return nil
}
