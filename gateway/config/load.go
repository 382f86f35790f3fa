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
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stationgate/plugins"
	"stationgate/plugins/settings"
)

// DefaultPath is where the config is, unless --config says otherwise.
const DefaultPath = "/etc/stationgate/stationgate.toml"

// maxFile bounds the config, and each password or certificate file that it names.
const maxFile = 1 << 20

// Plugins names the types of input and sink. Each function returns a pointer, with defaults set.
type Plugins struct {
	Inputs map[string]func() plugins.InputConfig
	Sinks  map[string]func() plugins.SinkConfig

	NewDecoder plugins.NewDecoder // reads the values in bulletins

	// These serve a first config. Ports lists this machine's serial ports, and Setup has the sections
	// that init offers.
	Ports func() []string
	Setup func() Setup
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

// LoadAnyway returns all that can be read of a file that may have problems, and those problems.
func LoadAnyway(path string, p Plugins) (*Config, Problems, error) {
	text, err := readSmall(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the config: %w", err)
	}
	l := read(path, text, p)
	return l.config, l.problems.sorted(), nil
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
	cfg, _, err := LoadAnyway(path, Plugins{})
	if err != nil {
		return "", err
	}
	return string(cfg.Admin.Socket), nil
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

	// These suppress further problems at a place that has one, so that one mistake gets one message.
	broken map[int]bool    // lines that are not TOML
	blamed map[string]bool // keys, in lower case
}

func read(path string, text []byte, p Plugins) *loader {
	l := &loader{path: path, plugins: p, config: Default(), digest: sha256.New(), broken: map[int]bool{}, blamed: map[string]bool{}}
	c := l.config
	c.Path, c.NewDecoder = path, p.NewDecoder
	l.base, _ = filepath.Abs(filepath.Dir(path)) // fails only without a working folder, where path was not found either

	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // what cannot be decoded is replaced
	root, whole := l.parse(text)
	c.source = root
	syntax := len(l.problems)

	sections := settings.FieldsOf(c)
	sections["kind"], sections["input"], sections["sink"] = reflect.Value{}, reflect.Value{}, reflect.Value{}
	l.decoder().Decode(root, nil, sections)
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

// Guard tells an input that reads a folder where the gateway's own files are. Sending those would leak
// secrets, or send each bulletin again without end. The input may be one that runs on from an earlier config.
func (c *Config) Guard(input Input) error {
	reader, ok := input.Plugin.(plugins.FolderReader)
	if !ok {
		return nil
	}
	// After a reload the spool in use may be another than the file names.
	return reader.Avoid(append(slices.Clip(c.own), string(c.Spool.Dir)), c.secrets)
}

// reject reports a value that could not be read. No further problem is reported for its key.
func (l *loader) reject(line int, key []string, err error) {
	l.report(Problem{File: l.path, Line: line, Key: strings.Join(key, "."), Text: err.Error()})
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
	for _, group := range l.config.source.Items {
		if !strings.EqualFold(group.Name, section) {
			continue
		}
		if t := child(group, "type"); group.Kind != settings.Table || t != nil && t.Kind != settings.Table {
			l.reject(group.Line, []string{section}, fmt.Errorf("each %s needs a name of your choice, as in [%s.NAME]", section, section))
			continue
		}
		for _, n := range group.Items {
			name, key := n.Name, []string{section, n.Name}
			switch line := seen[strings.ToLower(name)]; {
			case !plugins.IsName(name):
				l.reject(n.Line, []string{section, fmt.Sprintf("%q", name)}, fmt.Errorf("a name is %s", nameRule))
			case line > 0:
				l.reject(n.Line, key, fmt.Errorf("line %d has this name too; keep one, or rename one", line))
			case l.decoder().IsTable(n, key):
				visit(name, n)
			}
			seen[strings.ToLower(name)] = n.Line
		}
	}
}

func (l *loader) readKind(name string, n *node) {
	name = spelling(name, slices.Collect(maps.Keys(l.config.Kinds)))
	kind, builtIn := l.config.Kinds[name]
	if !builtIn {
		kind.Priority = Default().Kinds[plugins.Other].Priority
	}
	l.decoder().Decode(n, []string{"kind", name}, settings.FieldsOf(&kind))
	l.config.Kinds[name] = kind
}

func (l *loader) readInput(name string, n *node) {
	input := Input{Backfill: plugins.Duration(7 * 24 * time.Hour)}
	input.Type, input.Plugin = readPlugin(l, n, []string{"input", name}, &input, l.plugins.Inputs)
	if input.Plugin != nil {
		// The digest leaves out the shared settings, since the gateway can change those without reopening the input.
		shared := settings.FieldsOf(&input)
		own := slices.DeleteFunc(slices.Clone(n.Items), func(member *node) bool { return shared[strings.ToLower(member.Name)].IsValid() })
		input.Digest = l.sum(input.Type, own)
	}
	l.config.Inputs[name] = input
}

func (l *loader) readSink(name string, n *node) {
	sink, before := DefaultSink(), len(l.config.secrets)
	sink.Type, sink.Plugin = readPlugin(l, n, []string{"sink", name}, &sink, l.plugins.Sinks)
	sink.Digest, sink.RetryIsSet, sink.Files = l.sum(sink.Type, n.Items), child(n, "retry") != nil, slices.Clone(l.config.secrets[before:])
	l.config.Sinks[name] = sink
}

// sum finishes the digest of an input or a sink.
func (l *loader) sum(pluginType string, members []*node) string {
	fmt.Fprint(l.digest, pluginType, l.base)
	describe(l.digest, &node{Items: members})
	return hex.EncodeToString(l.digest.Sum(nil))
}

// readPlugin shares a table between the gateway's settings and those of the plugin that its type
// names. The plugin is nil if there is no such type.
func readPlugin[P interface{ Validate() error }](l *loader, n *node, key []string, shared any, types map[string]func() P) (pluginType string, plugin P) {
	names, typeKey := slices.Sorted(maps.Keys(types)), append(slices.Clone(key), "type")
	written := child(n, "type")
	if written == nil {
		if typo := nearest("type", keysOf(n)); typo != "" {
			l.unknown(child(n, typo), append(slices.Clone(key), typo), []string{"type"})
		} else {
			l.reject(n.Line, typeKey, fmt.Errorf("required; choose from %s", strings.Join(names, ", ")))
		}
		return "", plugin
	}
	pluginType = spelling(written.Text, names)
	if types[pluginType] == nil {
		l.reject(written.Line, typeKey, fmt.Errorf("there is no %s of type %q; %s", key[0], pluginType, Suggest(pluginType, names)))
		return "", plugin
	}
	plugin = types[pluginType]()
	own := settings.FieldsOf(plugin)
	for name := range settings.FieldsOf(shared) {
		if _, both := own[name]; both {
			l.fault(strings.Join(typeKey, "."), "%s has a setting %q of its own, which every %s has already; its author must rename it", pluginType, name, key[0])
		}
	}
	l.digest.Reset()
	l.decoder().Decode(n, key, settings.FieldsOf(plugin, shared))
	if p, ok := any(plugin).(plugins.PathResolver); ok {
		p.SetBase(l.base)
	}
	l.report(l.config.Locate(plugin.Validate(), key...)...)
	return pluginType, plugin
}

// ParseAnyway is LoadAnyway for text that is yet to be saved at path.
func ParseAnyway(path string, text []byte, p Plugins) (*Config, Problems) {
	l := read(path, text, p)
	return l.config, l.problems.sorted()
}
