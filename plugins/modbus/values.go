package modbus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins/line"
)

// mostRegisters is how many registers one request can read.
const mostRegisters = 125

// A field is a Value whose settings have been checked.
type field struct {
	name, unit    string
	holding       bool
	address       int
	family        string // "int", "uint" or "float"
	bits          int
	lowFirst      bool
	scale, offset *big.Rat
	missing       []uint64 // as bit patterns
}

func (f *field) end() int { return f.address + f.bits/16 }

// parseValues returns the unit's fields. It tells problem of each bad setting, by its key within the unit.
func (u *Unit) parseValues(problem func(format string, args ...any)) (fields []*field) {
	if len(u.Values) == 0 {
		problem(`values: required, such as [{ name = "air_temperature", register = 31, table = "input", type = "int16" }]`)
	}
	names, said := map[string]bool{}, map[string]bool{}
	for i, v := range u.Values {
		if v.Name == "" || names[v.Name] {
			problem("values.%d.name: each value of a unit needs a name of its own", i)
		}
		names[v.Name] = true
		f := &field{name: v.Name, unit: v.Unit}
		if err := f.parseLayout(v.over(u.Layout)); err != nil {
			if !said[err.Error()] { // A bad setting of the unit would come up for every value.
				problem("values.%d.%v", i, err)
			}
			said[err.Error()] = true
			continue
		}
		if f.address = *cmp.Or(v.Register, new(math.MinInt32)) - u.FirstRegister; f.address < 0 || f.end() > 1<<16 {
			problem("values.%d.register: give its number, from %d to %d", i, u.FirstRegister, u.FirstRegister+1<<16-f.bits/16)
			continue
		}
		fields = append(fields, f)
	}
	return fields
}

// over returns the layout with what it leaves out taken from another.
func (l Layout) over(other Layout) Layout {
	if l.Missing == nil {
		l.Missing = other.Missing
	}
	l.Table, l.Type, l.WordOrder = cmp.Or(l.Table, other.Table), cmp.Or(l.Type, other.Type), cmp.Or(l.WordOrder, other.WordOrder)
	l.Scale, l.Offset = cmp.Or(l.Scale, other.Scale), cmp.Or(l.Offset, other.Offset)
	return l
}

func (f *field) parseLayout(l Layout) error {
	table, kind, order := strings.ToLower(l.Table), strings.ToLower(l.Type), strings.ToLower(cmp.Or(l.WordOrder, "high_first"))
	if err := cmp.Or(
		line.OneOf("table", table, []string{"input", "holding"}),
		line.OneOf("type", kind, []string{"int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"}),
		line.OneOf("word_order", order, []string{"high_first", "low_first"}),
	); err != nil {
		return err
	}
	f.holding, f.lowFirst, f.family = table == "holding", order == "low_first", kind[:len(kind)-2]
	f.bits, _ = strconv.Atoi(kind[len(kind)-2:])
	if f.scale = decimal(*cmp.Or(l.Scale, new(1.0)), 64); f.scale == nil || f.scale.Sign() == 0 {
		return fmt.Errorf("scale: %v would hide the reading; tenths have 0.1", *l.Scale)
	}
	if f.offset = decimal(*cmp.Or(l.Offset, new(0.0)), 64); f.offset == nil {
		return fmt.Errorf("offset: %v is no number", *l.Offset)
	}
	for _, code := range l.Missing {
		pattern, fits := f.parseCode(strings.ToLower(code))
		if !fits {
			return fmt.Errorf("missing: %q is no number that the type %s can hold; give it as it is before scaling", code, kind)
		}
		f.missing = append(f.missing, pattern)
	}
	return nil
}

// parseCode returns the bit pattern of a missing code. Manuals give the same pattern as -1, 65535 or 0xFFFF.
func (f *field) parseCode(code string) (pattern uint64, fits bool) {
	if f.family == "float" && !strings.HasPrefix(code, "0x") {
		number, err := strconv.ParseFloat(code, f.bits)
		if f.bits == 32 {
			return uint64(math.Float32bits(float32(number))), err == nil
		}
		return math.Float64bits(number), err == nil
	}
	if signed, err := strconv.ParseInt(code, 0, f.bits); err == nil {
		return uint64(signed) << (64 - f.bits) >> (64 - f.bits), true
	}
	pattern, err := strconv.ParseUint(code, 0, f.bits)
	return pattern, err == nil
}

// decimal returns the shortest decimal that stands for a float of so many bits, or nil if it is not finite.
// Arithmetic on those makes 104 tenths 10.4, and not 10.400000000000002.
func decimal(number float64, bits int) *big.Rat {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(number, 'g', -1, bits))
	return r
}

// decode returns the scaled number at the start of data, or nil if it is missing.
func (f *field) decode(data []byte) *json.Number {
	var pattern uint64
	words := slices.Collect(slices.Chunk(data[:f.bits/8], 2))
	if f.lowFirst {
		slices.Reverse(words)
	}
	for _, word := range words {
		pattern = pattern<<16 | uint64(word[0])<<8 | uint64(word[1])
	}
	var r *big.Rat
	switch {
	case slices.Contains(f.missing, pattern):
	case f.family == "uint":
		r = new(big.Rat).SetUint64(pattern)
	case f.family == "int":
		r = new(big.Rat).SetInt64(int64(pattern<<(64-f.bits)) >> (64 - f.bits))
	case f.bits == 32:
		r = decimal(float64(math.Float32frombits(uint32(pattern))), 32)
	default:
		r = decimal(math.Float64frombits(pattern), 64)
	}
	if r == nil {
		return nil
	}
	if r.Add(r.Mul(r, f.scale), f.offset); r.IsInt() && r.Num().BitLen() <= 64 {
		return new(json.Number(r.Num().String())) // A float would round a large counter.
	}
	nearest, _ := r.Float64()
	text, err := json.Marshal(nearest)
	if err != nil {
		return nil // Scaling has made it infinite.
	}
	return new(json.Number(text))
}

// A block is a run of registers that one request reads.
type block struct {
	holding    bool
	first, end int
	fields     []*field
}

func (b *block) String() string {
	table := "input"
	if b.holding {
		table = "holding"
	}
	return fmt.Sprintf("the %s registers at addresses %d to %d", table, b.first, b.end-1)
}

// blocksOf joins the fields that touch. It reads no register between them, since a device may refuse that.
func blocksOf(fields []*field) (blocks []*block) {
	sorted := slices.SortedStableFunc(slices.Values(fields), func(a, b *field) int { return cmp.Compare(a.address, b.address) })
	last := map[bool]*block{} // by table
	for _, f := range sorted {
		b := last[f.holding]
		if b == nil || f.address > b.end || f.end()-b.first > mostRegisters {
			b = &block{holding: f.holding, first: f.address}
			blocks, last[f.holding] = append(blocks, b), b
		}
		b.end, b.fields = max(b.end, f.end()), append(b.fields, f)
	}
	return blocks
}
