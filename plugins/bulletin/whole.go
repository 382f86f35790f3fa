package bulletin

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins"
)

// Whole returns a file as one bulletin. Station and time come from its name, since bodies disagree
// about zones; a GTS or BUFR file with a name that says nothing is timed by its content.
// A file that lacks the end marker of its format gets a Fault.
func (s Settings) Whole(name string, body []byte, mtime time.Time) plugins.Bulletin {
	b := s.describe(name, mtime)
	b.Body, b.WholeFile = body, true
	if b.Observed.IsZero() && b.Fault == "" {
		timeByContent(&b, mtime)
	}
	if _, missing := EndMarker(name, body); missing != "" {
		b.Fault = cmp.Or(b.Fault, fmt.Sprintf("cut off: the file stops after %d bytes, without %s", len(body), missing))
	}
	return b
}

// wrappingReach is how far into a file a BUFR message or a heading may start.
const wrappingReach = 128

func timeByContent(b *plugins.Bulletin, mtime time.Time) {
	start := b.Body[:min(len(b.Body), wrappingReach)]
	format := ""
	if _, found := nextBUFR(start, 0, finished); found == yes {
		format = BUFR
	} else if line, _ := classifyLine(bytes.TrimLeft(bytes.TrimPrefix(start, []byte(bom)), lineEnds), finished); line == zczcLine || line == headingLine || line == wrapperLine || bytes.HasPrefix(start, []byte("\x01\r")) {
		format = GTS
	}
	c, err := Settings{Format: format}.NewCutter(Source{Time: mtime, Content: io.NewSectionReader(bytes.NewReader(b.Body), 0, int64(len(b.Body)))})
	if err != nil {
		return // it is neither
	}
	found := false
	first := func(p Piece) {
		if f := &p.Bulletin; p.Class == Frame && f.Fault == "" && !found {
			b.Observed, b.Correction, b.Product, b.NamesSource = f.Observed, cmp.Or(b.Correction, f.Correction), b.Filename, true
			found = true
		}
	}
	c.Feed(b.Body, first)
	c.Finish(first)
}

// EndMarker says whether a file ends in the marker of its format, or else which marker is missing. It
// returns neither if the format has no marker: the file is then whole once it stops changing. A standard
// name alone does not make a marker missing: the content must look unfinished too.
func EndMarker(name string, body []byte) (found bool, missing string) {
	start := body[:min(len(body), wrappingReach)]
	if at, is := nextBUFR(start, 0, finished); is == yes {
		return bufrEnded(body, at)
	}
	const space = " \t\r\n\x1a"
	text := bytes.Trim(bytes.TrimPrefix(body, []byte(bom)), space)
	ext := strings.ToLower(path.Ext(name))
	if bytes.HasPrefix(text, []byte("<?xml")) || ext == ".xml" && bytes.HasPrefix(text, []byte("<")) {
		return xmlEnded(text)
	}
	switch n := len(text); {
	case n >= 4 && bytes.EqualFold(text[n-4:], []byte("NNNN")) && (n == 4 || !isWord(text[n-5])):
		return true, ""
	case bytes.HasPrefix(text, []byte("\x01\r")):
		return closedBy(text[n-1] == etx, "its closing ETX")
	case n >= 4 && bytes.EqualFold(text[:4], []byte("ZCZC")):
		return false, closingLine
	}
	switch named, _ := (Settings{}).readName(name, time.Time{}); {
	case named.Product == "":
	case isUnfilled(body):
		return false, "the data that belongs in place of its NUL bytes"
	case isBareHeading(body):
		return false, "the message that its heading announces"
	case ext != ".txt":
	case bytes.HasPrefix(text, []byte(bgTag)) || dataStart(text) >= 0: // as the file sink saves a frame
		return closedBy(bytes.HasSuffix(text, []byte(cmaEnd)), "its closing ED")
	case strings.Contains(named.Product, "_O_") && reportBegun.Match(text):
		return false, closingLine
	}
	return false, ""
}

const closingLine = "its closing line NNNN"

// reportBegun matches what only a text report has: a station id as its first group, or the = that ends a record.
var reportBegun = regexp.MustCompile(`^(?:[A-Z0-9]{2}\d{3}(?:\s|$)|[A-Z]?\d{1,4}$)|=(?:[\r\n]|$)`)

// isUnfilled reports whether a file was given its full size in advance, and still has NULs in place of its
// last data. Binary data may end in a few NULs of its own.
func isUnfilled(body []byte) bool {
	const few, sector = 16, 512
	filled := len(bytes.TrimRight(body, "\x00"))
	empty := len(body) - filled
	return empty > 0 && filled == 0 || empty >= few && filled <= wrappingReach || empty >= sector
}

// isBareHeading reports whether a file stops after a heading, or within the start of the BUFR message that follows it.
func isBareHeading(body []byte) bool {
	if len(body) > wrappingReach {
		return false
	}
	if at := bytes.LastIndexAny(body, lineEnds) + 1; startsBUFR(body[at:], ongoing) == maybe {
		body = body[:at]
	}
	body = bytes.TrimRight(body, padding)
	return !bytes.HasSuffix(body, []byte("=")) && parseHeading(body[bytes.LastIndexAny(body, lineEnds)+1:]).found()
}

func closedBy(found bool, marker string) (bool, string) {
	if found {
		return true, ""
	}
	return false, marker
}

func bufrEnded(body []byte, at int) (found bool, missing string) {
	wrapped := at > 0
	for {
		n, _ := measureMessage(body[at:], len(body), finished)
		if n == 0 {
			return false, "the 7777 that ends its BUFR message"
		}
		end := at + n
		var more tristate
		if at, more = nextBUFR(body, end, finished); more != yes {
			// A message with a heading before it has a trailer after it, which may not be written yet.
			const trailer = 4
			return !wrapped && end == len(body) || wrapped && len(body)-end >= trailer, ""
		}
	}
}

var (
	xmlRoot   = regexp.MustCompile(`(?s)^(?:\s+|<\?.*?\?>|<!--.*?-->|<![^-][^>]*>|\]>)*<([^\s>/?!]+)[^>]*?(/?)>`)
	xmlEpilog = regexp.MustCompile(`(?s)^\s*>(?:\s+|<\?.*?\?>|<!--.*?-->)*$`)
)

// xmlEnded looks only for the root's closing tag: a parser would stumble on the code pages that stations use.
func xmlEnded(text []byte) (found bool, missing string) {
	const marker = "the closing tag of its XML"
	root := xmlRoot.FindSubmatch(text)
	if root == nil || len(root[2]) > 0 {
		return closedBy(root != nil, marker)
	}
	closing := append([]byte("</"), root[1]...)
	at := bytes.LastIndex(text, closing)
	return closedBy(at >= 0 && xmlEpilog.Match(text[at+len(closing):]), marker)
}
