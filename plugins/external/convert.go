package external

import (
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// Limits on what an input hands in, beside plugins.MaxBulletin.
const (
	maxKey   = 4 << 10
	maxValue = 1 << 20
	maxReply = 1 << 20
)

// text makes s fit for a protobuf string. One bad byte would fail the whole message.
func text(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

func seconds(d time.Duration) uint32 { return uint32(min(max(d/time.Second, 0), 1<<32-1)) }

func encodeAccept(bulletins []plugins.Bulletin, positions []plugins.Position) *protocol.Accept {
	accept := &protocol.Accept{Bulletins: make([]*protocol.Bulletin, len(bulletins))}
	for i, b := range bulletins {
		out := &protocol.Bulletin{
			Body: b.Body, Kind: text(b.Kind), Station: text(b.Station), Regional: b.Regional, IntervalS: seconds(b.Interval),
			Device: text(b.Device), Product: text(b.Product), Correction: text(b.Correction),
			Filename: text(b.Filename), Path: text(b.Path), Backfill: b.Backfill, Fault: text(b.Fault),
		}
		if !b.Observed.IsZero() {
			out.ObservedMs = new(b.Observed.UnixMilli())
		}
		for _, aux := range b.Aux {
			out.Aux = append(out.Aux, &protocol.Aux{Name: text(aux.Name), Value: text(aux.Value)})
		}
		accept.Bulletins[i] = out
	}
	for _, p := range positions {
		accept.Positions = append(accept.Positions, &protocol.Position{Key: []byte(p.Key), Value: p.Value})
	}
	return accept
}

func decodeAccept(accept *protocol.Accept) ([]plugins.Bulletin, []plugins.Position, error) {
	bulletins := make([]plugins.Bulletin, len(accept.GetBulletins()))
	for i, b := range accept.GetBulletins() {
		if size := len(b.GetBody()); size > plugins.MaxBulletin {
			return nil, nil, fmt.Errorf("a bulletin of %d bytes is over the limit of %v", size, plugins.Size(plugins.MaxBulletin))
		}
		bulletins[i] = decodeBulletin(b)
	}
	positions := decodePositions(accept.GetPositions())
	for _, p := range positions {
		if p.Key == "" || len(p.Key) > maxKey || len(p.Value) > maxValue {
			return nil, nil, fmt.Errorf("a position needs a key of 1 B to %v, and a value of at most %v", plugins.Size(maxKey), plugins.Size(maxValue))
		}
	}
	return bulletins, positions, nil
}

func decodeBulletin(b *protocol.Bulletin) plugins.Bulletin {
	out := plugins.Bulletin{
		Body: b.GetBody(), Kind: b.GetKind(), Station: b.GetStation(), Regional: b.GetRegional(),
		Interval: time.Duration(b.GetIntervalS()) * time.Second, Device: b.GetDevice(), Product: b.GetProduct(),
		Correction: b.GetCorrection(), Filename: b.GetFilename(), Path: b.GetPath(), Backfill: b.GetBackfill(), Fault: b.GetFault(),
	}
	if b.ObservedMs != nil {
		out.Observed = time.UnixMilli(b.GetObservedMs()).UTC()
		// Nanoseconds since 1970, which fit these years, are how times are commonly stored.
		if year := out.Observed.Year(); year < 1700 || year > 2200 {
			out.Observed, out.Fault = time.Time{}, fmt.Sprintf("the plugin dated it in the year %d", year)
		}
	}
	for _, aux := range b.GetAux() {
		out.Aux = append(out.Aux, plugins.Header{Name: aux.GetName(), Value: aux.GetValue()})
	}
	return out
}

func decodePositions(positions []*protocol.Position) []plugins.Position {
	out := make([]plugins.Position, len(positions))
	for i, p := range positions {
		out[i] = plugins.Position{Key: string(p.GetKey()), Value: p.GetValue()}
	}
	return out
}

func encodeGap(g plugins.Gap) *protocol.Gap {
	return &protocol.Gap{
		Station: text(g.Station), Device: text(g.Device), Kind: text(g.Kind),
		IntervalS: seconds(g.Interval), FromMs: g.From.UnixMilli(), ToMs: g.To.UnixMilli(),
	}
}

func decodeGap(g *protocol.Gap) plugins.Gap {
	return plugins.Gap{
		Station: g.GetStation(), Device: g.GetDevice(), Kind: g.GetKind(), Interval: time.Duration(g.GetIntervalS()) * time.Second,
		From: time.UnixMilli(g.GetFromMs()).UTC(), To: time.UnixMilli(g.GetToMs()).UTC(),
	}
}
