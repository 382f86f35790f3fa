//go:build samples

package bulletin_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stationgate/plugins/bulletin"
)

func TestRealWXTLinesPassAndFailWithAnyOneByteChanged(t *testing.T) {
	capture, err := os.ReadFile(filepath.Join(os.Getenv("STATIONGATE_SAMPLES"), "lines", "wxt_crc_field_2020.txt"))
	if err != nil {
		t.Fatal(err)
	}
	messages, got := strings.Fields(string(capture)), frames(t, wxt, file, string(capture))
	expect(t, got, "other 0", "other 0", "other 0", "other 0", "other 0", "other 0")
	expectBodies(t, got, messages...)
	for _, message := range messages {
		for i := range len(message) {
			for change := 1; change < 256; change++ {
				damaged := []byte(message + "\r\n")
				damaged[i] ^= byte(change)
				for _, p := range cutAt(t, wxt, file, damaged) {
					if p.Class == bulletin.Frame && p.Bulletin.Fault == "" {
						t.Errorf("%q of %q passes", p.Bulletin.Body, damaged)
					}
				}
			}
		}
	}
}
