package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stationgate/plugins"
)

// DefaultPath is where the config is, unless --config says otherwise.
const DefaultPath = "/etc/stationgate/stationgate.toml"

// maxFile bounds the config, and each password or certificate file that it names.
const maxFile = 1 << 20

// Plugins names the types of input and sink. Each function returns a pointer, with defaults set.
type Plugins struct {
	Inputs map[string]func() plugins.InputConfig
	Sinks  map[string]func() plugins.SinkConfig
}

// Load reads and checks the file. If anything in it is wrong, the error is Problems.
func Load(path string, p Plugins) (*Config, error) {
	text, err := readSmall(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no config at %s; write one with `stationgate init`, or name yours with --config", path)
	} else if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return Parse(path, text, p)
}

// Parse is Load for text that is yet to be saved at path.
func Parse(path string, text []byte, p Plugins) (*Config, error) {
	l := read(path, text, p)
	if len(l.problems) > 0 {
		return nil, l.problems.sorted()
	}
	return l.config, nil
}

// Socket returns the admin socket that the file names, even if the file has problems: the daemon
// runs on with its last good config, and must stay within reach.
func Socket(path string) (string, error) {
	text, err := readSmall(path)
	if err != nil {
		return "", fmt.Errorf("read the config: %w", err)
	}
	return string(read(path, text, Plugins{}).config.Admin.Socket), nil
}

func readSmall(path string) ([]byte, error) {
	// Looking first keeps a reload from hanging on a pipe.
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file", path)
	case info.Size() > maxFile:
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, plugins.Size(maxFile))
	}
	return os.ReadFile(path)
}

// A loader is the state of one reading of the file.
type loader struct {
	path, base string
	plugins    Plugins
	config     *Config
	digest     hash.Hash // of the input or sink being read
	problems   Problems

	// One mistake gets one message.
	broken map[int]bool    // lines that are not TOML
	blamed map[string]bool // keys, in lower case
}

func read(path string, text []byte, p Plugins) *loader {
	l := &loader{path: path, plugins: p, config: Default(), digest: sha256.New(), broken: map[int]bool{}, blamed: map[string]bool{}}
	c := l.config
	c.Path = path
	l.base, _ = filepath.Abs(filepath.Dir(path)) // fails only without a working folder, where path was not found either

	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // what cannot be decoded is replaced
	root, whole := l.parse(text)
	c.source = root
	syntax := len(l.problems)

	sections := settingsOf(c)
	sections["kind"], sections["input"], sections["sink"] = reflect.Value{}, reflect.Value{}, reflect.Value{}
	l.decodeTable(root, nil, sections)
	l.eachNamed("kind", l.readKind)
	l.eachNamed("input", l.readInput)
	l.eachNamed("sink", l.readSink)
	if c.Admin.Socket == "" {
		c.Admin.Socket = plugins.Path(filepath.Join(string(c.Spool.Dir), "admin.sock"))
	}
	l.keepOwnFromInputs()
	l.validate()
	if !whole {
		l.problems = l.problems[:syntax]
	}
	return l
}

// keepOwnFromInputs notes where the gateway's own files are, and tells the inputs.
func (l *loader) keepOwnFromInputs() {
	c, self := l.config, filepath.Join(l.base, filepath.Base(l.path))
	c.own = append(c.own, self, self+".old", string(c.Spool.Dir))
	for name, input := range c.Inputs {
		l.report(c.Locate(c.Guard(input), "input", name)...)
	}
}

// Guard tells an input that watches a folder where the gateway's own files are. Those hold secrets, or
// would be sent round for ever. The input may be one that runs on from an earlier config.
func (c *Config) Guard(input Input) error {
	watcher, ok := input.Plugin.(interface {
		Avoid(own, secrets []string) error
	})
	if !ok {
		return nil
	}
	// After a reload the spool in use may be another than the file names.
	return watcher.Avoid(append(slices.Clip(c.own), string(c.Spool.Dir)), c.secrets)
}

// reject reports a value that could not be read.
func (l *loader) reject(n *node, key []string, format string, args ...any) {
	l.report(Problem{File: l.path, Line: n.line, Key: strings.Join(key, "."), Text: fmt.Sprintf(format, args...)})
	l.blamed[strings.ToLower(strings.Join(key, "."))] = true
}

// fault reports a setting, given as a dotted key, that was read but is not right.
func (l *loader) fault(key, format string, args ...any) {
	l.report(l.config.problem(strings.Split(key, "."), fmt.Sprintf(format, args...)))
}

func (l *loader) report(problems ...Problem) {
	for _, p := range problems {
		key := strings.ToLower(p.Key)
		section, _, _ := strings.Cut(key, ".")
		if !l.broken[p.Line] && !l.blamed[key] && !l.blamed[section] {
			l.problems = append(l.problems, p)
		}
	}
}

// eachNamed visits the tables [section.NAME], however the section's letters are cased.
func (l *loader) eachNamed(section string, visit func(name string, n *node)) {
	seen := map[string]int{}
	for _, written := range l.config.source.keys() {
		group := l.config.source.fields[written]
		if !strings.EqualFold(written, section) {
			continue
		}
		if group.kind != unstable.Table || group.get("type") != nil && group.get("type").kind != unstable.Table {
			l.reject(group, []string{section}, "each %s needs a name of your choice, as in [%s.NAME]", section, section)
			continue
		}
		for _, name := range group.keys() {
			n, key := group.fields[name], []string{section, name}
			switch line := seen[strings.ToLower(name)]; {
			case !plugins.IsName(name):
				l.reject(n, []string{section, fmt.Sprintf("%q", name)}, "a name is %s", nameRule)
			case line > 0:
				l.reject(n, key, "line %d has this name too; keep one, or rename one", line)
			case l.isTable(n, key):
				visit(name, n)
			}
			seen[strings.ToLower(name)] = n.line
		}
	}
}

func (l *loader) readKind(name string, n *node) {
	name = spelling(name, slices.Collect(maps.Keys(l.config.Kinds)))
	kind, builtIn := l.config.Kinds[name]
	if !builtIn {
		kind.Priority = Default().Kinds[plugins.Other].Priority
	}
	l.decodeTable(n, []string{"kind", name}, settingsOf(&kind))
	l.config.Kinds[name] = kind
}

func (l *loader) readInput(name string, n *node) {
	input := DefaultInput()
	input.Type, input.Plugin = readPlugin(l, n, []string{"input", name}, &input, l.plugins.Inputs)
	if input.Plugin != nil {
		// The gateway applies the shared settings by itself, and the port stays open.
		own, shared := newTable(0), settingsOf(&input)
		for key, member := range n.fields {
			if _, ok := shared[strings.ToLower(key)]; !ok {
				own.fields[key] = member
			}
		}
		input.Digest = l.sum(input.Type, own)
	}
	l.config.Inputs[name] = input
}

func (l *loader) readSink(name string, n *node) {
	sink, before := DefaultSink(), len(l.config.secrets)
	sink.Type, sink.Plugin = readPlugin(l, n, []string{"sink", name}, &sink, l.plugins.Sinks)
	sink.Digest, sink.RetryIsSet, sink.Files = l.sum(sink.Type, n), n.get("retry") != nil, slices.Clone(l.config.secrets[before:])
	l.config.Sinks[name] = sink
}

func (l *loader) sum(pluginType string, settings *node) string {
	fmt.Fprint(l.digest, pluginType, l.base)
	settings.describe(l.digest)
	return hex.EncodeToString(l.digest.Sum(nil))
}

// readPlugin shares a table between the gateway's settings and those of the plugin that its type
// names. The plugin is nil if there is no such type.
func readPlugin[P interface{ Validate() error }](l *loader, n *node, key []string, shared any, types map[string]func() P) (pluginType string, plugin P) {
	names, typeKey := slices.Sorted(maps.Keys(types)), append(slices.Clone(key), "type")
	written := n.get("type")
	if written == nil {
		if typo := nearest("type", n.keys()); typo != "" {
			l.unknown(n.fields[typo], append(slices.Clone(key), typo), []string{"type"})
		} else {
			l.reject(n, typeKey, "required; choose from %s", strings.Join(names, ", "))
		}
		return "", plugin
	}
	pluginType = spelling(written.text, names)
	if types[pluginType] == nil {
		l.reject(written, typeKey, "there is no %s of type %q; %s", key[0], pluginType, Suggest(pluginType, names))
		return "", plugin
	}
	plugin = types[pluginType]()
	l.digest.Reset()
	l.decodeTable(n, key, settingsOf(plugin, shared))
	if p, ok := any(plugin).(interface{ SetBase(dir string) }); ok {
		p.SetBase(l.base)
	}
	l.report(l.config.Locate(plugin.Validate(), key...)...)
	return pluginType, plugin
}
