package protocol

import (
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"stationgate/plugins"
)

func TestEveryFieldOfABulletinCrossesOver(t *testing.T) {
	sent := []plugins.Bulletin{{
		Body: []byte{0, 255}, Kind: "k", Station: "s", Regional: true, Observed: time.UnixMilli(0).UTC(), Interval: time.Hour, Device: "d",
		Product: "p", Correction: "CCA", Filename: "f", Path: "a/f", Backfill: true, Fault: "x", Aux: []plugins.Header{{Name: "n", Value: "v"}},
		NamesSource: true, WholeFile: true,
	}}
	for field, value := range reflect.ValueOf(sent[0]).Fields() {
		if value.IsZero() {
			t.Errorf("this test does not set %s; does the protocol carry it?", field.Name)
		}
	}
	kept := []plugins.Position{{Key: "\xff", Value: []byte{}}, {Key: "forgotten"}}
	wire, _ := proto.Marshal(EncodeAccept(sent, kept))
	accept := new(Accept)
	if err := proto.Unmarshal(wire, accept); err != nil {
		t.Fatal(err)
	}
	bulletins, positions, err := DecodeAccept(accept)
	if err != nil || !reflect.DeepEqual(bulletins, sent) || !reflect.DeepEqual(positions, kept) {
		t.Errorf("got %+v, %+v, %v", bulletins, positions, err)
	}
}

func TestNonsenseFromAnInputIsRefusedOrHeld(t *testing.T) {
	for name, accept := range map[string]*Accept{
		"large body": {Bulletins: []*Bulletin{{Body: make([]byte, plugins.MaxBulletin+1)}}},
		"no key":     {Positions: []*Position{{}}},
		"long key":   {Positions: []*Position{{Key: make([]byte, maxKey+1)}}},
	} {
		if _, _, err := DecodeAccept(accept); err == nil {
			t.Errorf("%s was let through", name)
		}
	}
	if b := decodeBulletin(&Bulletin{ObservedMs: new(time.Now().UnixMicro())}); b.Fault == "" {
		t.Errorf("a bulletin of %v is not held", b.Observed)
	}
}
