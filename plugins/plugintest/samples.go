package plugintest

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"stationgate/plugins"
)

var tickets atomic.Int64

// Envelope returns a whole envelope for body, with a UUID, a file name and a minute of its own.
func Envelope(kind string, body []byte) plugins.Envelope {
	ticket := tickets.Add(1)
	observed := time.Date(2026, time.March, 1, 0, int(ticket), 0, 0, time.UTC)
	now := time.Now().UTC().Format(plugins.TimeLayout + ".000")
	sum := md5.Sum(body)
	id := make([]byte, 16)
	_, _ = rand.Read(id) // never fails

	e := plugins.NewEnvelope(kind, body)
	e.Level, e.Input = "N", "test"
	for field, value := range map[plugins.Field]string{
		plugins.UUID:       fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		plugins.DataID:     hex.EncodeToString(id),
		plugins.Type:       "A.0001.0043.R001",
		plugins.Length:     strconv.Itoa(len(body)),
		plugins.Priority:   "5",
		plugins.SendTime:   now,
		plugins.Sender:     StationID,
		plugins.MQSendTime: now,
		plugins.Filename:   fmt.Sprintf("Z_SURF_I_%s_%s_O_TEST_%x.txt", StationID, observed.Format("20060102150405"), id[:4]),
		plugins.IIIII:      StationID,
		plugins.OBSTime:    observed.Format(plugins.TimeLayout),
		plugins.CCCC:       Province,
		plugins.Receiver:   "BABJ",
		plugins.BatchID:    observed.Format("200601021504"),
		plugins.LifeCycle:  "0",
		plugins.Checksum:   hex.EncodeToString(sum[:]),
		plugins.Version:    "1",
		plugins.AuxLength:  "0",
		plugins.Ticket:     strconv.FormatInt(ticket, 10),
		plugins.TaskState:  "live",
	} {
		e.Set(field, value)
	}
	return e
}

// Envelopes returns n minute bulletins of one stream, each of 500 bytes and unlike the others.
func Envelopes(n int) []plugins.Envelope {
	batch := make([]plugins.Envelope, n)
	for i := range batch {
		batch[i] = Envelope(plugins.SurfaceMinute, fmt.Appendf(nil, "TEST,%s,%0463d,ED\r\n", rand.Text(), i))
	}
	return batch
}

// Awkward returns envelopes that a careless sink would change: every byte value, no bytes at all,
// line ends, and headers that are not ASCII or look like syntax.
func Awkward() []plugins.Envelope {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	batch := []plugins.Envelope{
		Envelope(plugins.SurfaceMinute, everyByte),
		Envelope(plugins.SurfaceMinute, []byte{}),
		Envelope(plugins.SurfaceMinute, []byte("\ufeff 气温 \r\n\n\r")),
	}
	const note = `武汉 "a" 'b' \ %s {c} ; <d> & +#`
	batch[2].Headers = append(batch[2].Headers, plugins.Header{Name: plugins.AuxPrefix + "note", Value: note})
	batch[2].Set(plugins.AuxLength, strconv.Itoa(len(note)))
	return batch
}
