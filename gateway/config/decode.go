package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2/unstable"

	"stationgate/plugins"
	"stationgate/plugins/settings"
)

var kinds = map[unstable.Kind]settings.Kind{
	unstable.Integer: settings.Integer, unstable.Float: settings.Float, unstable.Bool: settings.Bool,
	unstable.Array: settings.List, unstable.Table: settings.Table,
}

// value converts a node for the decoder.
func (n *node) value(name string) settings.Value {
	v := settings.Value{Kind: kinds[n.kind], Name: name, Line: n.line, Text: n.text}
	for _, item := range n.items {
		v.Items = append(v.Items, item.value(""))
	}
	for _, key := range n.keys() {
		v.Items = append(v.Items, n.fields[key].value(key))
	}
	return v
}

func (l *loader) decoder() settings.Decoder {
	return settings.Decoder{
		Reject: func(line int, key []string, err error) { l.reject(&node{line: line}, key, "%v", err) },
		Unknown: func(v settings.Value, key, names []string) {
			n := &node{line: v.Line}
			if v.Kind == settings.Table || v.Kind == settings.List {
				n.kind = unstable.Table
			}
			l.unknown(n, key, names)
		},
		Finish: l.finishPath,
	}
}

// decodeTable sets each setting that the table names, and leaves the others as they are.
func (l *loader) decodeTable(n *node, key []string, fields settings.Fields) {
	l.decoder().Decode(n.value(""), key, fields)
}

func (l *loader) isTable(n *node, key []string) bool { return l.decoder().IsTable(n.value(""), key) }

// unknown reports a key that is not among names, and suggests what was meant.
func (l *loader) unknown(n *node, key []string, names []string) {
	word := key[len(key)-1]
	if meant := nearest(word, names); meant != "" {
		// The setting that was meant is now missing too, which must not be reported as a second problem.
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

// finishPath resolves a setting that is a path, and notes it if it names one of the gateway's own files.
func (l *loader) finishPath(key []string, setting any) error {
	switch target := setting.(type) {
	case *plugins.Path:
		path, err := l.resolve(string(*target))
		if *target = plugins.Path(path); strings.EqualFold(key[0], "sink") {
			l.config.own = append(l.config.own, path)
		}
		return err
	case *plugins.File:
		path, err := l.resolve(string(*target))
		*target, l.config.secrets = plugins.File(path), append(l.config.secrets, path)
		if err != nil || path == "" {
			return err
		}
		return l.digestFile(path)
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

// digestFile adds a file's content to the digest, so that a reload notices when it has changed.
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
