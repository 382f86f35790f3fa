package serial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// Outside the cma format, nothing in an answer tells which request it is for, or that it is over. An answer
// is then whatever follows the request, up to a pause.

// answerPause is the pause that ends such an answer.
const answerPause = 100 * time.Millisecond

// writes reports whether the input ever writes to its line.
func (c *Config) writes() bool { return c.Dialect != "" || len(c.Requests) > 0 }

func (c *Config) isFormat(format string) bool { return strings.EqualFold(c.Format, format) }

func (c *Config) validateRequests() error {
	var errs []error
	if c.Dialect != "" && len(c.Requests) > 0 {
		errs = append(errs, errors.New("requests: a dialect has its own; keep either requests or dialect"))
	}
	for _, text := range c.Requests {
		if text == "" || len(text) > plugins.MaxCommand {
			errs = append(errs, fmt.Errorf(`requests: each has 1 to %d bytes, such as "0R0"`, plugins.MaxCommand))
		}
	}
	if len(c.LineEnd) > 4 || strings.Contains(c.LineEnd, `\`) || strings.ContainsFunc(c.LineEnd, isLetter) {
		errs = append(errs, fmt.Errorf(`line_end: %q is no line end; write "\r\n", "\r", "\n" or "", in double quotes`, c.LineEnd))
	}
	if len(c.Requests) > 0 && c.isFormat(bulletin.Custom) && c.End == "" && (c.IdleGap == 0 || c.IdleGap >= c.ReplyTimeout) {
		errs = append(errs, errors.New(`idle_gap: only a pause ends each answer, so this must be shorter than reply_timeout, such as "200ms"`))
	}
	return errors.Join(errs...)
}

func isLetter(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' }

// requestRules counts the site's requests as commands that only read, since they are written at every poll anyway.
func (c *Config) requestRules() *plugins.CommandRules {
	rules := &plugins.CommandRules{}
	for _, text := range c.Requests {
		rules.Reads = append(rules.Reads, "(?-i)"+regexp.QuoteMeta(text))
	}
	if c.isFormat(bulletin.WXT) {
		rules.Reads = append(rules.Reads, `(?-i)\?|[0-9A-Za-z]([Rr][0-5]?|[XWTRS]U)`)
	}
	return rules
}

// newRequest works out what will answer a line, whether the gateway or an operator wrote it.
func (d *driver) newRequest(text string) request {
	switch {
	case d.config.isFormat(bulletin.WXT):
		// A WXT that pushes may send a message between any command and its reply.
		r := request{line: bulletin.WXTRequest(text), untilPause: true}
		if len(text) > 1 && strings.EqualFold(text[1:2], "R") && !strings.HasPrefix(text[2:], "U") {
			r.frames, r.device = true, text[:1]
		}
		return r
	case d.config.Dialect == "":
		return request{line: text, frames: true, untilPause: true}
	case !d.config.isFormat(bulletin.CMA):
		r := d.dialect.parse(text, d.zone)
		r.frames, r.untilPause = true, true
		return r
	}
	return d.dialect.parse(text, d.zone)
}

// pollRequests writes each of the site's requests once for the slot, in the site's order.
func (d *driver) pollRequests(ctx context.Context, slot time.Time) {
	for _, p := range d.polled {
		if p.slot.Equal(slot) {
			continue
		}
		p.slot = slot
		if x, err := d.ask(ctx, d.newRequest(p.device), 0); err == nil {
			d.noteAnswer(p, x)
		}
	}
}

// isEcho reports whether a frame is the request under way, which a two-wire adapter or a terminal has sent back.
// It runs in the reader.
func (d *driver) isEcho(body []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	x := d.exchange
	if x == nil || x.echoed || x.count > 0 || !bytes.Equal(bytes.TrimSpace(body), bytes.TrimSpace([]byte(x.line))) {
		return false
	}
	x.echoed = true
	return true
}
