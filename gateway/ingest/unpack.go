package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/bundle"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

// unpacker turns messages into bulletins, whether they are bundles or not.
type unpacker struct {
	receiver *envelope.Receiver
	bundles  bundle.Reader
}

// unpack appends the bulletins of a message to dst.
func (u *unpacker) unpack(dst []envelope.Sealed, m *plugins.Message, now time.Time) []envelope.Sealed {
	// A bulletin's body may be anything, even a bundle, but a bulletin has headers.
	if !bundle.Is(m.Body) || slices.ContainsFunc(m.Headers, func(h plugins.Header) bool { return h.Name == plugins.UUID.String() }) {
		return u.receiver.Unpack(dst, m, now)
	}
	bulletins, err := u.bundles.Read(m.Body)
	if errors.Is(err, bundle.ErrVersion) {
		err = fmt.Errorf("%w; upgrade this receiver, and then run `stationgate resend --held`", err)
	}
	if err != nil {
		return u.receiver.HoldBundle(dst, m, err, now)
	}
	dst, unbundler := slices.Grow(dst, len(bulletins)), u.receiver.Unbundler(m, now)
	for i := range bulletins {
		dst = unbundler.Append(dst, &bulletins[i].Sealed, bulletins[i].Ticket)
	}
	return dst
}

// memoryOf returns about how much memory a bulletin takes until it is committed.
func memoryOf(s *envelope.Sealed) int { return 512 + bundle.Size(s) }

// Unpack returns the bulletins of a message, with Held set on those that a receiver would hold.
type Unpack func(m *plugins.Message, now time.Time) []envelope.Sealed

// NewUnpack lets a tool that has no spool read messages as a receiver does. What it returns is for one goroutine.
func NewUnpack(cfg *config.Config) Unpack {
	u := &unpacker{receiver: envelope.NewReceiver(cfg, "")}
	return func(m *plugins.Message, now time.Time) []envelope.Sealed { return u.unpack(nil, m, now) }
}
