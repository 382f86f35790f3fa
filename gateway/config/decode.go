package config

import (
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2/unstable"

	"stationgate/plugins"
)

// The TOML library's own decoder stops at the first wrong type, cannot share a table between the
// gateway's settings and a plugin's, and takes no 57494 for "57494". Hence this one.

// settingsOf returns the fields of the structs that targets point to, by key. Embedded structs are flattened.
func settingsOf(targets ...any) map[string]reflect.Value {
	settings := map[string]reflect.Value{}
	for _, target := range targets {
		v := reflect.ValueOf(target).Elem()
		for _, f := range reflect.VisibleFields(v.Type()) {
			if key, _, _ := strings.Cut(f.Tag.Get("toml"), ","); key != "" && key != "-" {
				settings[key] = v.FieldByIndex(f.Index)
			}
		}
	}
	return settings
}

// decodeTable sets each setting that the table names, and leaves the others as they are.
func (l *loader) decodeTable(n *node, key []string, settings map[string]reflect.Value) {
	if !l.isTable(n, key) {
		return
	}
	seen := map[string]int{}
	for _, written := range n.keys() {
		name, member := strings.ToLower(written), n.fields[written]
		setting, known := settings[name]
		at := append(slices.Clone(key), written)
		switch {
		case !known:
			l.unknown(member, at, slices.Collect(maps.Keys(settings)))
		case seen[name] > 0:
			l.reject(member, at, "line %d gives this too; keep one", seen[name])
		case setting.IsValid():
			l.decode(member, at, setting)
		}
		seen[name] = member.line
	}
}

func (l *loader) unknown(n *node, key []string, names []string) {
	word := key[len(key)-1]
	if meant := nearest(word, names); meant != "" {
		// That the setting which was meant is missing is not a second problem.
		l.blamed[strings.ToLower(strings.Join(append(slices.Clone(key[:len(key)-1]), meant), "."))] = true
	}
	switch {
	case len(key) == 1 && n.kind != unstable.Table && n.kind != unstable.Array:
		l.reject(n, key, "this stands above every section; move it under one, such as [station]")
	case len(key) == 1:
		l.reject(n, key, "unknown section; %s", Suggest(word, names))
	default:
		l.reject(n, key, "unknown setting; %s", Suggest(word, names))
	}
}

func (l *loader) isTable(n *node, key []string) bool {
	switch {
	case n.kind == unstable.Table:
		return true
	case len(n.items) > 0 && n.items[0].kind == unstable.Table:
		l.reject(n, key, "there can be only one; write its name in single brackets")
	default:
		l.reject(n, key, `expected a [section], or a table such as { name = "value" }`)
	}
	return false
}

func (l *loader) decode(n *node, key []string, v reflect.Value) {
	_, textual := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case textual:
		l.decodeScalar(n, key, v)
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		l.decode(n, key, v.Elem())
	case kind == reflect.Struct:
		l.decodeTable(n, key, settingsOf(v.Addr().Interface()))
	case kind == reflect.Map:
		l.decodeMap(n, key, v)
	case kind == reflect.Slice:
		items := n.items
		if n.kind != unstable.Array {
			items = []*node{n} // one value is a list of one
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			l.decode(item, key, v.Index(i))
		}
	case kind == reflect.Interface:
		value := reflect.New(naturalType(n)).Elem()
		l.decode(n, key, value)
		v.Set(value)
	default:
		l.decodeScalar(n, key, v)
	}
}

// naturalType is the type that holds a value whose meaning only a third-party plugin knows.
func naturalType(n *node) reflect.Type {
	switch n.kind {
	case unstable.Table:
		return reflect.TypeFor[map[string]any]()
	case unstable.Array:
		return reflect.TypeFor[[]any]()
	case unstable.Integer:
		return reflect.TypeFor[int64]()
	case unstable.Float:
		return reflect.TypeFor[float64]()
	case unstable.Bool:
		return reflect.TypeFor[bool]()
	default:
		return reflect.TypeFor[string]()
	}
}

func (l *loader) decodeMap(n *node, key []string, v reflect.Value) {
	if !l.isTable(n, key) {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, name := range n.keys() {
		value := reflect.New(v.Type().Elem()).Elem()
		l.decode(n.fields[name], append(slices.Clone(key), name), value)
		v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), value)
	}
}

func (l *loader) decodeScalar(n *node, key []string, v reflect.Value) {
	err := errors.New("expected one value, not a list or a table")
	if n.kind != unstable.Table && n.kind != unstable.Array {
		err = l.setScalar(n, v)
	}
	if err != nil {
		l.reject(n, key, "%v", err)
	}
	switch path := v.Interface().(type) {
	case plugins.File:
		l.config.secrets = append(l.config.secrets, string(path))
	case plugins.Path:
		if strings.EqualFold(key[0], "sink") {
			l.config.own = append(l.config.own, string(path))
		}
	}
}

// setScalar goes by how a value is written, not by its TOML type, so quotes around a number, or
// none around an id, do no harm. Its own errors do not repeat the value.
func (l *loader) setScalar(n *node, v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(n.text))
	case *plugins.Path:
		path, err := l.resolve(n.text)
		*target = plugins.Path(path)
		return err
	case *plugins.File:
		path, err := l.resolve(n.text)
		if *target = plugins.File(path); err != nil || path == "" {
			return err
		}
		return l.digestFile(path)
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(n.text)
	case v.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(n.text)
		if err != nil {
			return errors.New("expected true or false")
		}
		v.SetBool(b)
	case v.CanFloat():
		f, err := strconv.ParseFloat(n.text, 64)
		if err != nil {
			return errors.New("expected a number")
		}
		v.SetFloat(f)
	default:
		return setInteger(n, v)
	}
	return nil
}

func setInteger(n *node, v reflect.Value) error {
	base := 10
	if n.kind == unstable.Integer {
		base = 0
	}
	i, err := strconv.ParseInt(n.text, base, 64)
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

// resolve makes a path absolute, counting from the config file.
func (l *loader) resolve(path string) (string, error) {
	switch {
	case path == "":
		return "", nil
	case strings.ContainsFunc(path, unicode.IsControl):
		return "", errors.New(`between double quotes \t, \n and their kin are control characters; write the path with /`)
	case strings.HasPrefix(path, `\\`) || len(path) > 2 && path[1] == ':' && (path[2] == '\\' || path[2] == '/'):
		return "", errors.New("this is a Windows path; mount that folder on this machine, and give its path here, such as /mnt/isos")
	case strings.HasPrefix(path, "~/"):
		return "", errors.New("~ is not expanded; give the whole path")
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(l.base, path), nil
}

func (l *loader) digestFile(path string) error {
	content, err := readSmall(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; create it, or mend the path", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not read %s; give it the group that the gateway runs as, and mode 0640", path)
	case err != nil:
		return err
	}
	fmt.Fprintf(l.digest, "%q%q", path, content)
	return nil
}
