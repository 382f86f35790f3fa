package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"stationgate/plugins"
	"stationgate/plugins/settings"
)

func (l *loader) decoder() settings.Decoder {
	return settings.Decoder{Reject: l.reject, Unknown: l.unknown, Finish: l.finishPath}
}

// unknown reports a key that is not among names, and suggests what was meant.
func (l *loader) unknown(n *node, key []string, names []string) {
	word := key[len(key)-1]
	if meant := nearest(word, names); meant != "" {
		// The setting that was meant is now missing too, which must not be reported as a second problem.
		l.blamed[strings.ToLower(strings.Join(append(slices.Clone(key[:len(key)-1]), meant), "."))] = true
	}
	switch {
	case len(key) == 1 && n.Kind != settings.Table && n.Kind != settings.List:
		l.reject(n.Line, key, errors.New("this stands above every section; move it under one, such as [station]"))
	case len(key) == 1:
		l.reject(n.Line, key, fmt.Errorf("unknown section; %s", Suggest(word, names)))
	default:
		l.reject(n.Line, key, fmt.Errorf("unknown setting; %s", Suggest(word, names)))
	}
}

// finishPath resolves a setting that is a path, and notes it if it names one of the gateway's own files.
func (l *loader) finishPath(key []string, setting any) error {
	switch target := setting.(type) {
	case *plugins.Path:
		path, err := l.resolve(string(*target))
		if *target = plugins.Path(path); strings.EqualFold(key[0], "sink") {
			l.config.own = append(l.config.own, string(target.Root()))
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
