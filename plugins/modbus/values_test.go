package modbus

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
)

func TestNumbersAreScaledExactlyAndMissingOnesAreNull(t *testing.T) {
	for _, test := range []struct {
		Layout
		data, want string
	}{
		{Layout{Type: "int16", Scale: new(0.1)}, "0003", "0.3"},
		{Layout{Type: "int16", Scale: new(0.1)}, "ff98", "-10.4"},
		{Layout{Type: "uint16", Scale: new(0.01), Offset: new(-273.15)}, "6ec3", "10.4"},
		{Layout{Type: "uint64"}, "ffffffffffffffff", "18446744073709551615"},
		{Layout{Type: "float32"}, "41266666", "10.4"},
		{Layout{Type: "float32"}, "7fc00000", "null"},
		{Layout{Type: "float32"}, "ff800000", "null"},
		{Layout{Type: "float64", Scale: new(10.0)}, "7fefffffffffffff", "null"},
		{Layout{Type: "int16", Missing: []string{"1", "0x8000"}}, "8000", "null"},
		{Layout{Type: "int16", Missing: []string{"65535"}}, "ffff", "null"},
		{Layout{Type: "uint32", Missing: []string{"-1"}}, "ffffffff", "null"},
		{Layout{Type: "int32", Missing: []string{"65535"}}, "ffffffff", "-1"},
		{Layout{Type: "float32", Missing: []string{"-999.9"}, WordOrder: "low_first"}, "f99ac479", "null"},
		{Layout{Type: "float32", Missing: []string{"0x7F7FFFFF"}}, "7f7fffff", "null"},
	} {
		var f field
		if err := f.parseLayout(test.over(Layout{Table: "input"})); err != nil {
			t.Fatal(err)
		}
		data, _ := hex.DecodeString(test.data)
		if got, err := json.Marshal(f.decode(data)); string(got) != test.want {
			t.Errorf("%s as %s is %s, %v; want %s", test.data, test.Type, got, err, test.want)
		}
	}
}

func TestOnlyRegistersThatTouchShareARequest(t *testing.T) {
	fields := []*field{{address: 3, bits: 16}, {address: 0, bits: 32}, {address: 1, bits: 16}, {address: 2, bits: 16, holding: true}}
	for i := range 63 {
		fields = append(fields, &field{address: 10 + 2*i, bits: 32})
	}
	got := strings.ReplaceAll(fmt.Sprint(blocksOf(fields)), " registers at addresses", "")
	if want := "[the input 0 to 1 the holding 2 to 2 the input 3 to 3 the input 10 to 133 the input 134 to 135]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config, *Unit){
		"units: required":      func(c *Config, _ *Unit) { c.Units = nil },
		"protocol:":            func(c *Config, _ *Unit) { c.Protocol = "tcp" },
		"data_bits:":           func(c *Config, _ *Unit) { c.DataBits = 7 },
		"flow_control:":        func(c *Config, _ *Unit) { c.FlowControl = "xonxoff" },
		"poll: 7s":             func(c *Config, _ *Unit) { c.Poll = plugins.Duration(7 * time.Second) },
		"poll: 0":              func(c *Config, _ *Unit) { c.Poll = 0 },
		"reply_timeout:":       func(c *Config, _ *Unit) { c.ReplyTimeout = c.Poll / 2 },
		"units.1.id: give":     func(_ *Config, u *Unit) { u.ID = new(0) },
		"units.1.id: another":  func(_ *Config, u *Unit) { u.ID = new(1) },
		"units.1.name:":        func(_ *Config, u *Unit) { u.Name = "1" },
		"values: required":     func(_ *Config, u *Unit) { u.Values = nil },
		"values.1.name:":       func(_ *Config, u *Unit) { u.Values[1].Name = "a" },
		"values.0.register:":   func(_ *Config, u *Unit) { u.Values[0].Register = nil },
		"from 40001 to 105535": func(_ *Config, u *Unit) { u.FirstRegister = 40001 },
		"values.1.register:":   func(_ *Config, u *Unit) { u.Values[1].Register = new(65535) },
		"table:":               func(_ *Config, u *Unit) { u.Table = "" },
		"type:":                func(_ *Config, u *Unit) { u.Type = "float" },
		"word_order:":          func(_ *Config, u *Unit) { u.WordOrder = "big" },
		"scale: 0":             func(_ *Config, u *Unit) { u.Scale = new(0.0) },
		"offset:":              func(_ *Config, u *Unit) { u.Offset = new(math.NaN()) },
		"missing:":             func(_ *Config, u *Unit) { u.Missing = []string{"3276.7"} },
	} {
		c := sensor(1, 2)
		if spoil(c, &c.Units[1]); !strings.Contains(fmt.Sprint(c.Validate()), want) {
			t.Errorf("got %v, want %q", c.Validate(), want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("float32", "-999.9", 0.1, []byte("\x41\x26\x66\x66\x00\x00\x00\x00"))
	f.Add("int64", "0x8000", 1e300, []byte("\xff\xff\xff\xff\xff\xff\xff\x00"))
	f.Fuzz(func(t *testing.T, kind, missing string, scale float64, data []byte) {
		var f field
		if f.parseLayout(Layout{Table: "input", Type: kind, Scale: &scale, Missing: []string{missing}}) != nil || len(data) < 8 {
			return
		}
		var back *float64
		if text, err := json.Marshal(f.decode(data)); err != nil || json.Unmarshal(text, &back) != nil {
			t.Fatalf("got %s, %v", text, err)
		}
	})
}
