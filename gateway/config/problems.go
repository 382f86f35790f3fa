package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Problem is one thing that is wrong with the file, and its mend.
type Problem struct {
	File string
	Line int    // 0 when no line is to blame
	Key  string // such as "sink.province.urls"; may be empty
	Text string
}

func (p Problem) Error() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	if p.Key != "" {
		place += ": " + p.Key
	}
	return place + ": " + p.Text
}

// Problems is all that is wrong with the file. It prints one to a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Key, b.Key)) })
	return slices.Compact(ps)
}

var keyPrefix = regexp.MustCompile(`^([a-z][a-z0-9_]*)([.\[][^\s:]*)?: `)

// Locate gives a place in the file to each of a plugin's errors, which start with "key: " and are
// joined with errors.Join. The section is such as "input", "aws".
func (c *Config) Locate(err error, section ...string) Problems {
	if err == nil {
		return nil
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		var all Problems
		for _, part := range joined.Unwrap() {
			all = append(all, c.Locate(part, section...)...)
		}
		return all
	}
	text := err.Error()
	m := keyPrefix.FindStringSubmatch(text)
	if m == nil {
		return Problems{c.problem(section, text)}
	}
	path, _, _ := strings.Cut(m[1]+m[2], "[")
	p := c.problem(append(slices.Clone(section), strings.Split(path, ".")...), text[len(m[0]):])
	p.Key += (m[1] + m[2])[len(path):]
	return Problems{p}
}

// problem blames the line of the key, or else that of the nearest section around it.
func (c *Config) problem(key []string, text string) Problem {
	p := Problem{File: c.Path, Key: strings.Join(key, "."), Text: text}
	at := c.source
	for _, part := range key {
		if at = child(at, part); at != nil {
			p.Line = at.Line
		}
	}
	return p
}

// spelling returns the name among names that differs from word in letter case at most, or else word.
func spelling(word string, names []string) string {
	if i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, word) }); i >= 0 && !slices.Contains(names, word) {
		return names[i]
	}
	return word
}

// Suggest says what to write instead of word: the nearest of names, or all of them if none is near.
func Suggest(word string, names []string) string {
	if len(names) == 0 {
		return "there is none"
	}
	if name := nearest(word, names); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return "choose from " + strings.Join(slices.Sorted(slices.Values(names)), ", ")
}

func nearest(word string, names []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, least := "", len(word)/3+2
	for _, name := range slices.Sorted(slices.Values(names)) {
		lower := strings.ToLower(name)
		d := distance(word, lower)
		if min(len(word), len(lower)) >= 3 && (strings.Contains(word, lower) || strings.Contains(lower, word)) {
			d = min(d, 2)
		}
		if d < least && d < len(word) {
			best, least = name, d
		}
	}
	return best
}

// distance counts the letters to add, remove, change or swap to turn a into b.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-2][j-2], rows[i-1][j], rows[i][j-1])
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
