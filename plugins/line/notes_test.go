package line

import (
	"strings"
	"testing"
)

func TestASampleSaysWhetherItIsCut(t *testing.T) {
	sixty := strings.Repeat("x", 60)
	for heard, want := range map[string]string{
		"a\r\xff":   `"a\r\xff"`,
		sixty:       `"` + sixty + `"`,
		sixty + "y": `"` + sixty + `"... (61 bytes)`,
	} {
		if got := Sample(heard); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
