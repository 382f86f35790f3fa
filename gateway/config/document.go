package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"stationgate/plugins/settings"
)

// maxReparses bounds how often a broken file is parsed anew.
const maxReparses = 200

// A node is one value of the file, with the line that it stands on.
type node = settings.Value

// keysOf returns a table's keys.
func keysOf(table *node) (keys []string) {
	for _, member := range table.Items {
		keys = append(keys, member.Name)
	}
	return keys
}

// child returns a table's member by its key in any letter case, a list's item by its index, or nil.
func child(n *node, key string) *node {
	if n == nil {
		return nil
	}
	i, err := strconv.Atoi(key)
	if err != nil || n.Kind != settings.List {
		i = slices.Index(keysOf(n), spelling(key, keysOf(n)))
	}
	if i < 0 || i >= len(n.Items) {
		return nil
	}
	return n.Items[i]
}

// describe writes a value so that layout, comments and the order of keys make no difference.
func describe(w io.Writer, n *node) {
	fmt.Fprintf(w, "(%q%d%q", n.Name, n.Kind, n.Text)
	for _, item := range slices.SortedStableFunc(slices.Values(n.Items), func(a, b *node) int { return strings.Compare(a.Name, b.Name) }) {
		describe(w, item)
	}
	fmt.Fprint(w, ")")
}

var (
	assignment  = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)
	token       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'|#.*|[^\s=,\[\]{}#]+`)
	leadingZero = regexp.MustCompile(`^0\d+$`)
)

// parse reads the text into a tree. It reports each line that is not TOML and goes on without it.
// whole is false if that may have changed what the other lines mean.
func (l *loader) parse(text []byte) (root *node, whole bool) {
	lines, whole := bytes.Split(text, []byte("\n")), true
	for range maxReparses {
		text = bytes.Join(lines, []byte("\n"))
		err := syntaxError(text)
		if err == nil {
			return buildTree(text), whole
		}
		row := len(lines)
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			row, _ = at.Position()
		}
		line := lines[row-1]
		// TOML forbids a number with a leading zero, but 01001 is a valid station id.
		if quoted := token.ReplaceAllFunc(line, quoteLeadingZero); !bytes.Equal(quoted, line) {
			lines[row-1] = quoted
			continue
		}
		if start := unclosed(lines, row); start > 0 {
			clear(lines[start : row-1])
			row, line = start, lines[start-1]
		}
		key := assignment.FindSubmatch(line)
		faulty := syntaxError(append(bytes.Clone(line), '\n')) != nil
		if whole {
			l.problems = append(l.problems, Problem{File: l.path, Line: row, Text: explainSyntax(line, faulty, err)})
		}
		switch {
		case key != nil && faulty && !l.broken[row]:
			lines[row-1] = fmt.Appendf(nil, `%s = ""`, key[1])
		case bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) && !l.broken[row]:
			lines[row-1], whole = fmt.Appendf(nil, "[line-%d]", row), false
		default:
			lines[row-1], whole = nil, false
		}
		l.broken[row] = true
	}
	if whole {
		l.problems = append(l.problems, Problem{File: l.path, Text: "too many lines are not TOML to go on"})
	}
	return &node{Kind: settings.Table}, false
}

// unclosed looks above row for a list that lacks its closing bracket, and returns its first line, or 0.
// The parser reports such a list at the next setting or section, which is not the line to mend.
func unclosed(lines [][]byte, row int) int {
	if syntaxError(append(bytes.Clone(lines[row-1]), '\n')) != nil {
		return 0
	}
	for start := row; start > max(0, row-20); start-- {
		if syntaxError(append(bytes.Join(lines[:start-1], []byte("\n")), '\n')) == nil {
			return start % row // 0 if row stands on its own
		}
	}
	return 0
}

func quoteLeadingZero(token []byte) []byte { return leadingZero.ReplaceAll(token, []byte(`"$0"`)) }

func syntaxError(text []byte) error {
	var discard map[string]any
	return toml.Unmarshal(text, &discard)
}

// explainSyntax never passes on the parser's words, which can quote a password.
func explainSyntax(line []byte, faulty bool, err error) string {
	key, value := "", ""
	if m := assignment.FindSubmatch(line); m != nil {
		key, value = string(m[1])+": ", strings.TrimSpace(string(line[len(m[0]):]))
	}
	header := bytes.HasPrefix(bytes.TrimSpace(line), []byte("["))
	switch {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return "this is not UTF-8 text; in Notepad, choose Save As, and UTF-8 as the encoding"
	case bytes.Contains(bytes.TrimSpace(line), []byte("\r")):
		return "lines end in a bare carriage return; save the file with LF or CRLF line ends"
	case !faulty && strings.Contains(err.Error(), "already"):
		return key + "this is given twice; keep one"
	case !faulty:
		return "a list or a text that starts above this line is not closed; add its ] or its quotes"
	case bytes.ContainsAny(line, "“”‘’＝，［］【】＃\u3000\u00a0"):
		return key + `the line has a curly quote, a full-width sign or a special space; type plain " = , [ ] # and spaces`
	case key != "" && strings.Contains(value, `"`) && strings.Contains(value, `\`):
		return key + `between double quotes a backslash starts an escape; use single quotes, as in 'a\b', or double each backslash`
	case key != "" && (value == "" || value[0] == '#'):
		return key + `the value is missing; give one, or remove the line`
	case key != "" && !strings.ContainsAny(value[:1], `"'[{`):
		return key + `put text between double quotes, as in "5m"; only numbers, true and false go without`
	case key != "":
		return key + `the value has an unclosed quote or bracket, a missing comma, or something after its end`
	case header:
		return "a section's name is written as [station] or [sink.NAME], on a line of its own"
	}
	return `this is neither key = "value", a [section] nor a # comment; check the quotes and commas here and just above`
}

// treeBuilder turns the parser's expressions into nodes. The text is known to be valid.
type treeBuilder struct {
	parser   unstable.Parser
	newlines []int
}

func buildTree(text []byte) *node {
	var b treeBuilder
	for i, c := range text {
		if c == '\n' {
			b.newlines = append(b.newlines, i)
		}
	}
	root := &node{Kind: settings.Table}
	current := root
	for b.parser.Reset(text); b.parser.NextExpression(); {
		switch e := b.parser.Expression(); e.Kind {
		case unstable.KeyValue:
			b.assign(current, e)
		case unstable.Table:
			parent, key, line := b.descend(root, e)
			current = member(parent, key, settings.Table, line)
			current.Line = line
		case unstable.ArrayTable:
			parent, key, line := b.descend(root, e)
			list := member(parent, key, settings.List, line)
			current = &node{Kind: settings.Table, Line: line}
			list.Items = append(list.Items, current)
		}
	}
	return root
}

// descend follows a dotted key up to its last part. In a list of tables it goes into the last.
func (b *treeBuilder) descend(table *node, e *unstable.Node) (parent *node, key string, line int) {
	for parts := e.Key(); parts.Next(); {
		before, _ := slices.BinarySearch(b.newlines, int(parts.Node().Raw.Offset))
		if key, line = string(parts.Node().Data), before+1; parts.IsLast() {
			break
		}
		if table = member(table, key, settings.Table, line); table.Kind == settings.List && len(table.Items) > 0 {
			table = table.Items[len(table.Items)-1]
		}
	}
	return table, key, line
}

// member returns the member with exactly this key, and adds it if there is none.
func member(table *node, key string, kind settings.Kind, line int) *node {
	if i := slices.IndexFunc(table.Items, func(n *node) bool { return n.Name == key }); i >= 0 {
		return table.Items[i]
	}
	table.Items = append(table.Items, &node{Kind: kind, Name: key, Line: line})
	return table.Items[len(table.Items)-1]
}

func (b *treeBuilder) assign(table *node, e *unstable.Node) {
	parent, key, line := b.descend(table, e)
	parent.Items = append(parent.Items, b.value(e.Value(), key, line))
}

var valueKinds = map[unstable.Kind]settings.Kind{
	unstable.Integer: settings.Integer, unstable.Float: settings.Float, unstable.Bool: settings.Bool,
	unstable.Array: settings.List, unstable.InlineTable: settings.Table,
}

func (b *treeBuilder) value(v *unstable.Node, key string, line int) *node {
	n := &node{Kind: valueKinds[v.Kind], Name: key, Line: line, Text: string(v.Data)}
	for items := v.Children(); items.Next(); {
		if n.Kind == settings.Table {
			b.assign(n, items.Node())
		} else {
			n.Items = append(n.Items, b.value(items.Node(), "", line))
		}
	}
	return n
}
