package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxMends bounds how often a broken file is parsed anew.
const maxMends = 200

// A node is one value of the file, with the line that it stands on.
type node struct {
	kind   unstable.Kind // Table for every kind of table
	line   int
	text   string
	items  []*node
	fields map[string]*node
}

func newTable(line int) *node {
	return &node{kind: unstable.Table, line: line, fields: map[string]*node{}}
}

// keys returns a table's keys in the order of the file.
func (n *node) keys() []string {
	return slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(n.fields))), func(a, b string) int {
		return n.fields[a].line - n.fields[b].line
	})
}

// get returns a table's member by its key in any letter case, a list's item by its index, or nil.
func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.items) {
		return n.items[i]
	}
	return n.fields[spelling(key, n.keys())]
}

// describe writes the value so that layout, comments and the order of keys make no difference.
func (n *node) describe(w io.Writer) {
	fmt.Fprintf(w, "(%d%q", n.kind, n.text)
	for _, item := range n.items {
		item.describe(w)
	}
	for _, key := range slices.Sorted(maps.Keys(n.fields)) {
		fmt.Fprintf(w, "%q", key)
		n.fields[key].describe(w)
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
	for range maxMends {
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
		// TOML has no 01001, but stations do.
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
	return newTable(0), false
}

// unclosed returns the line on which a list starts that has run on into the setting or section
// at row, or 0. The parser blames row, which is not where the mend lies.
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
	root := newTable(0)
	current := root
	for b.parser.Reset(text); b.parser.NextExpression(); {
		switch e := b.parser.Expression(); e.Kind {
		case unstable.KeyValue:
			b.assign(current, e)
		case unstable.Table:
			parent, key, line := b.descend(root, e)
			current = parent.subtable(key, line)
			current.line = line
		case unstable.ArrayTable:
			parent, key, line := b.descend(root, e)
			if parent.fields[key] == nil {
				parent.fields[key] = &node{kind: unstable.Array, line: line}
			}
			current = newTable(line)
			parent.fields[key].items = append(parent.fields[key].items, current)
		}
	}
	return root
}

// descend follows a dotted key up to its last part.
func (b *treeBuilder) descend(table *node, e *unstable.Node) (parent *node, key string, line int) {
	for parts := e.Key(); parts.Next(); {
		before, _ := slices.BinarySearch(b.newlines, int(parts.Node().Raw.Offset))
		key, line = string(parts.Node().Data), before+1
		if !parts.IsLast() {
			table = table.subtable(key, line)
		}
	}
	return table, key, line
}

func (n *node) subtable(key string, line int) *node {
	if n.fields[key] == nil {
		n.fields[key] = newTable(line)
	}
	if items := n.fields[key].items; len(items) > 0 {
		return items[len(items)-1]
	}
	return n.fields[key]
}

func (b *treeBuilder) assign(table *node, e *unstable.Node) {
	parent, key, line := b.descend(table, e)
	parent.fields[key] = b.value(e.Value(), line)
}

func (b *treeBuilder) value(v *unstable.Node, line int) *node {
	n := &node{kind: v.Kind, line: line}
	switch v.Kind {
	case unstable.InlineTable:
		n = newTable(line)
		for members := v.Children(); members.Next(); {
			b.assign(n, members.Node())
		}
	case unstable.Array:
		for items := v.Children(); items.Next(); {
			n.items = append(n.items, b.value(items.Node(), line))
		}
	default:
		n.text = string(v.Data)
	}
	return n
}
