package plugins_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestHeadersAreSpelledAndOrderedAsInCTS2(t *testing.T) {
	want := strings.Fields(`UUID DataID Type Length Priority SendTime Sender MQ_SendTime Filename IIIII OBSTime
		CCCC Receiver batchID lifeCycle checksum version BBB aux_length Ticket filePath TaskState`)
	e := plugins.NewEnvelope("", nil)
	if len(e.Headers) != len(want) {
		t.Fatalf("%d headers", len(e.Headers))
	}
	for i, name := range want {
		if f, ok := plugins.FieldNamed(name); !ok || int(f) != i || f.String() != name || e.Headers[i].Name != name {
			t.Errorf("header %d is %q, not %q", i, e.Headers[i].Name, name)
		}
	}
	if _, ok := plugins.FieldNamed("uuid"); ok {
		t.Error("a name matches in another case")
	}
}

func TestJSONTellsNoBodyFromAnEmptyOrBinaryOne(t *testing.T) {
	for ending, body := range map[string][]byte{`"input":""}`: nil, `"body":""}`: {}, `"body":"a\n"}`: []byte("a\n"), `"body_base64":"/w=="}`: {0xff}} {
		e := plugins.NewEnvelope("", body)
		line, err := json.Marshal(e)
		if err != nil || !strings.HasSuffix(string(line), ending) {
			t.Errorf("%q became %s, %v", body, line, err)
		}
	}
}

func TestJSONThatIsNoEnvelopeIsRefused(t *testing.T) {
	for _, line := range []string{`[]`, `{"Length":3}`, `{"body_base64":"*"}`} {
		if err := json.Unmarshal([]byte(line), new(plugins.Envelope)); err == nil {
			t.Errorf("%s was taken", line)
		}
	}
}

func FuzzEnvelopeSurvivesJSON(f *testing.F) {
	for _, e := range plugintest.Awkward() {
		f.Add(e.Body, e.Headers[len(e.Headers)-1].Value)
	}
	f.Fuzz(func(t *testing.T, body []byte, value string) {
		value = strings.ToValidUTF8(value, "")
		sent := plugins.NewEnvelope(plugins.Other, append([]byte{}, body...))
		sent.Set(plugins.Filename, value)
		sent.Headers = append(sent.Headers, plugins.Header{Name: plugins.AuxPrefix + value, Value: value})
		line := sent.AppendJSON(nil)
		if bytes.ContainsAny(line, "\r\n") || !utf8.Valid(line) {
			t.Errorf("%q is not one line of text", line)
		}
		var got plugins.Envelope
		if err := json.Unmarshal(line, &got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%s came back as %+v, %v", line, got, err)
		}
	})
}

func FuzzReadEnvelopeHasEveryHeader(f *testing.F) {
	f.Add([]byte(`{"UUID":"a","aux.b":"c","body":"d","body_base64":"ZQ=="}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var e plugins.Envelope
		if e.UnmarshalJSON(line) == nil && (len(e.Headers) < plugins.Fields || !json.Valid(e.AppendJSON(nil))) {
			t.Errorf("%q became %+v", line, e)
		}
	})
}
