package protocol

import (
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
)

// Limits on what an input hands in, beside plugins.MaxBulletin.
const (
	maxKey   = 4 << 10
	maxValue = 1 << 20
)

// Text makes s valid UTF-8, as a protobuf string must be. One bad byte would fail the whole message.
func Text(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

func seconds(d time.Duration) uint32 { return uint32(min(max(d/time.Second, 0), 1<<32-1)) }

// EncodeAccept converts the arguments of Intake.Accept to a message.
func EncodeAccept(bulletins []plugins.Bulletin, positions []plugins.Position) *Accept {
	accept := &Accept{Bulletins: make([]*Bulletin, len(bulletins))}
	for i, b := range bulletins {
		out := &Bulletin{
			Body: b.Body, Kind: Text(b.Kind), Station: Text(b.Station), Regional: b.Regional, IntervalS: seconds(b.Interval),
			Device: Text(b.Device), Product: Text(b.Product), Correction: Text(b.Correction),
			Filename: Text(b.Filename), Path: Text(b.Path), Backfill: b.Backfill, Fault: Text(b.Fault),
			NamesSource: b.NamesSource, WholeFile: b.WholeFile,
		}
		if !b.Observed.IsZero() {
			out.ObservedMs = new(b.Observed.UnixMilli())
		}
		for _, aux := range b.Aux {
			out.Aux = append(out.Aux, &Aux{Name: Text(aux.Name), Value: Text(aux.Value)})
		}
		accept.Bulletins[i] = out
	}
	for _, p := range positions {
		accept.Positions = append(accept.Positions, &Position{Key: []byte(p.Key), Value: p.Value})
	}
	return accept
}

// DecodeAccept is the reverse of EncodeAccept. It refuses what is over the limits.
func DecodeAccept(accept *Accept) ([]plugins.Bulletin, []plugins.Position, error) {
	bulletins := make([]plugins.Bulletin, len(accept.GetBulletins()))
	for i, b := range accept.GetBulletins() {
		if size := len(b.GetBody()); size > plugins.MaxBulletin {
			return nil, nil, fmt.Errorf("a bulletin of %d bytes is over the limit of %v", size, plugins.Size(plugins.MaxBulletin))
		}
		bulletins[i] = decodeBulletin(b)
	}
	positions := DecodePositions(accept.GetPositions())
	for _, p := range positions {
		if p.Key == "" || len(p.Key) > maxKey || len(p.Value) > maxValue {
			return nil, nil, fmt.Errorf("a position needs a key of 1 B to %v, and a value of at most %v", plugins.Size(maxKey), plugins.Size(maxValue))
		}
	}
	return bulletins, positions, nil
}

func decodeBulletin(b *Bulletin) plugins.Bulletin {
	out := plugins.Bulletin{
		Body: b.GetBody(), Kind: b.GetKind(), Station: b.GetStation(), Regional: b.GetRegional(),
		Interval: time.Duration(b.GetIntervalS()) * time.Second, Device: b.GetDevice(), Product: b.GetProduct(),
		Correction: b.GetCorrection(), Filename: b.GetFilename(), Path: b.GetPath(), Backfill: b.GetBackfill(), Fault: b.GetFault(),
		NamesSource: b.GetNamesSource(), WholeFile: b.GetWholeFile(),
	}
	if b.ObservedMs != nil {
		out.Observed = time.UnixMilli(b.GetObservedMs()).UTC()
		// Times are commonly stored as nanoseconds since 1970 in 64 bits, which cover these years and little more.
		if year := out.Observed.Year(); year < 1700 || year > 2200 {
			out.Observed, out.Fault = time.Time{}, fmt.Sprintf("the plugin dated it in the year %d", year)
		}
	}
	for _, aux := range b.GetAux() {
		out.Aux = append(out.Aux, plugins.Header{Name: aux.GetName(), Value: aux.GetValue()})
	}
	return out
}

// DecodePositions converts positions to the contract's type.
func DecodePositions(positions []*Position) []plugins.Position {
	out := make([]plugins.Position, len(positions))
	for i, p := range positions {
		out[i] = plugins.Position{Key: string(p.GetKey()), Value: p.GetValue()}
	}
	return out
}

// EncodeGap converts a gap to a message.
func EncodeGap(g plugins.Gap) *Gap {
	return &Gap{
		Station: Text(g.Station), Device: Text(g.Device), Kind: Text(g.Kind),
		IntervalS: seconds(g.Interval), FromMs: g.From.UnixMilli(), ToMs: g.To.UnixMilli(),
	}
}

// DecodeGap is the reverse of EncodeGap.
func DecodeGap(g *Gap) plugins.Gap {
	return plugins.Gap{
		Station: g.GetStation(), Device: g.GetDevice(), Kind: g.GetKind(), Interval: time.Duration(g.GetIntervalS()) * time.Second,
		From: time.UnixMilli(g.GetFromMs()).UTC(), To: time.UnixMilli(g.GetToMs()).UTC(),
	}
}

// ClipCommand cuts a long command short, but keeps enough to show that it is too long.
func ClipCommand(command []byte) []byte { return command[:min(len(command), plugins.MaxCommand+1)] }

// EncodeRefusal returns nil unless err is from plugins.Later.
func EncodeRefusal(err error) *Refusal {
	refusal := plugins.AsRefusal(err)
	if refusal == nil || refusal.Final {
		return nil
	}
	return &Refusal{WaitMs: uint32(min(max(refusal.Wait, 0), maxWait).Milliseconds())}
}

// DecodeRefusal returns reason, marked as by plugins.Later unless refusal is nil.
func DecodeRefusal(refusal *Refusal, reason error) error {
	if refusal == nil {
		return reason
	}
	return &plugins.Refusal{Err: reason, Wait: min(time.Duration(refusal.GetWaitMs())*time.Millisecond, maxWait)}
}
