// Package settings decodes settings into a config struct by its toml tags. The config file and the
// settings of a third-party plugin both go through it, so both follow the same rules. It imports
// only the standard library.
//
// The TOML library's own decoder stops at the first wrong type, cannot share a table between two
// structs, and does not take 57494 for "57494".
package settings

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Kind is how a value was written.
type Kind int

// The kinds of value. Text is also for whatever has no kind of its own, such as a date.
const (
	Text Kind = iota
	Integer
	Float
	Bool
	List
	Table
)

// Value is a setting as it was written.
type Value struct {
	Kind  Kind
	Name  string   // its key, if it is a member of a table
	Line  int      // 0 if it is not from a file
	Text  string   // of anything but a list or a table
	Items []*Value // of a list, or the members of a table
}

// Fields maps keys, in lower case, to where their values go. A key whose reflect.Value is zero is
// allowed, but not decoded.
type Fields map[string]reflect.Value

// FieldsOf returns the exported fields of the structs that targets point to. A field's key is its
// toml tag, or else its name. The fields of an embedded struct count as the outer struct's own.
func FieldsOf(targets ...any) Fields {
	fields := Fields{}
	for _, target := range targets {
		fields.add(reflect.Indirect(reflect.ValueOf(target)))
	}
	return fields
}

func (fields Fields) add(v reflect.Value) {
	if v.Kind() != reflect.Struct {
		return
	}
	own := Fields{} // These are added last, so that they hide embedded fields with the same key.
	for f, field := range v.Fields() {
		switch tag, _, _ := strings.Cut(f.Tag.Get("toml"), ","); {
		case f.Anonymous && tag == "":
			if field.Kind() == reflect.Pointer && field.IsNil() && field.CanSet() {
				if made := reflect.New(f.Type.Elem()); len(FieldsOf(made.Interface())) > 0 {
					field.Set(made)
				}
			}
			fields.add(reflect.Indirect(field))
		case field.CanSet() && tag != "-":
			own[strings.ToLower(cmp.Or(tag, f.Name))] = field
		}
	}
	maps.Copy(fields, own)
}

// Decoder reports every problem that it finds to its functions, and goes on with the next setting.
// A key is the names that lead to a setting, as they were written.
type Decoder struct {
	// Reject is told of a value that does not fit its field.
	Reject func(line int, key []string, err error)
	// Unknown is told of a key that is not among names.
	Unknown func(v *Value, key, names []string)
	// Finish, if set, gets a pointer to each single value that was decoded. It may change or refuse the value.
	Finish func(key []string, setting any) error
}

// DecodeInto decodes a table into the struct or the map that target points to.
func (d Decoder) DecodeInto(table *Value, target any) {
	if v := reflect.Indirect(reflect.ValueOf(target)); v.Kind() == reflect.Map {
		d.decodeMap(table, nil, v)
	} else {
		d.Decode(table, nil, FieldsOf(target))
	}
}

// Decode sets each field that the table names, and leaves the others as they are.
func (d Decoder) Decode(table *Value, key []string, fields Fields) {
	if !d.IsTable(table, key) {
		return
	}
	seen := map[string]int{}
	for _, member := range table.Items {
		name, at := strings.ToLower(member.Name), append(slices.Clone(key), member.Name)
		line, twice := seen[name]
		switch field, known := fields[name]; {
		case !known:
			d.Unknown(member, at, slices.Collect(maps.Keys(fields)))
		case twice && line == 0:
			d.Reject(member.Line, at, errors.New("this is given twice; keep one"))
		case twice:
			d.Reject(member.Line, at, fmt.Errorf("line %d gives this too; keep one", line))
		case field.IsValid():
			d.decode(member, at, field)
		}
		seen[name] = member.Line
	}
}

// IsTable reports whether a value is a table, and rejects it if it is not.
func (d Decoder) IsTable(n *Value, key []string) bool {
	switch {
	case n.Kind == Table:
		return true
	case len(n.Items) > 0 && n.Items[0].Kind == Table:
		d.Reject(n.Line, key, errors.New("there can be only one; write its name in single brackets"))
	default:
		d.Reject(n.Line, key, errors.New(`expected a [section], or a table such as { name = "value" }`))
	}
	return false
}

// naturalTypes hold a value that is decoded into an empty interface.
var naturalTypes = [...]any{Text: "", Integer: int64(0), Float: 0.0, Bool: false, List: []any{}, Table: map[string]any{}}

func (d Decoder) decode(n *Value, key []string, v reflect.Value) {
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case textual:
		d.decodeScalar(n, key, v)
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.decode(n, key, v.Elem())
	case kind == reflect.Struct:
		d.Decode(n, key, FieldsOf(v.Addr().Interface()))
	case kind == reflect.Map:
		d.decodeMap(n, key, v)
	case kind == reflect.Slice || kind == reflect.Array:
		d.decodeList(n, key, v)
	case kind == reflect.Interface && v.NumMethod() == 0:
		value := reflect.New(reflect.TypeOf(naturalTypes[n.Kind])).Elem()
		d.decode(n, key, value)
		v.Set(value)
	default:
		d.decodeScalar(n, key, v)
	}
}

func (d Decoder) decodeList(n *Value, key []string, v reflect.Value) {
	items := n.Items
	if n.Kind != List {
		items = []*Value{n} // One value is taken as a list of one.
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	} else if len(items) > v.Len() {
		d.Reject(n.Line, key, fmt.Errorf("expected at most %d values", v.Len()))
		return
	}
	for i, item := range items {
		d.decode(item, key, v.Index(i))
	}
}

func (d Decoder) decodeMap(n *Value, key []string, v reflect.Value) {
	if !d.IsTable(n, key) {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, member := range n.Items {
		name, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		at := append(slices.Clone(key), member.Name)
		d.decodeScalar(&Value{Line: member.Line, Text: member.Name}, at, name)
		d.decode(member, at, value)
		v.SetMapIndex(name, value)
	}
}

func (d Decoder) decodeScalar(n *Value, key []string, v reflect.Value) {
	err := setScalar(n, v)
	if err == nil && d.Finish != nil {
		err = d.Finish(key, v.Addr().Interface())
	}
	if err != nil {
		d.Reject(n.Line, key, err)
	}
}

// setScalar reads a value's text whatever its kind, so quotes around a number, or none around an id,
// do no harm. Its own errors do not repeat the value, which may be a secret.
func setScalar(n *Value, v reflect.Value) error {
	switch target, textual := v.Addr().Interface().(encoding.TextUnmarshaler); {
	case n.Kind == Table || n.Kind == List:
		return errors.New("expected one value, not a list or a table")
	case textual:
		return target.UnmarshalText([]byte(n.Text))
	case v.Kind() == reflect.String:
		v.SetString(n.Text)
	case v.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(n.Text)
		if err != nil {
			return errors.New("expected true or false")
		}
		v.SetBool(b)
	case v.CanFloat():
		f, err := strconv.ParseFloat(n.Text, 64)
		if err != nil {
			return errors.New("expected a number")
		}
		v.SetFloat(f)
	default:
		return setInteger(n, v)
	}
	return nil
}

func setInteger(n *Value, v reflect.Value) error {
	base := 10
	if n.Kind == Integer {
		base = 0
	}
	i, err := strconv.ParseInt(n.Text, base, 64)
	switch {
	case err != nil:
		return errors.New("expected a whole number")
	case v.CanInt() && !v.OverflowInt(i):
		v.SetInt(i)
	case v.CanUint() && i >= 0 && !v.OverflowUint(uint64(i)):
		v.SetUint(uint64(i))
	default:
		return errors.New("the number is out of range")
	}
	return nil
}
