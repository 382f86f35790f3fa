package centre

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// stationConfig returns the part of a gateway's config that the network decides.
func (t Topology) stationConfig(s Station, also []string) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "# From `stationgate centre topology`. Add the station's inputs, and put its password file beside it.\n\n")
	fmt.Fprintf(&b, "[station]\nid = %q\nprovince = %q\nlevel = %q\n", s.ID, s.Province, s.Level)
	if len(also) > 0 {
		fmt.Fprintf(&b, "also = [\"%s\"]\n", strings.Join(also, `", "`))
	}
	t.writeTypes(&b)
	t.writeAMQP(&b, "sink.province", s.Province, s.ID)
	fmt.Fprintf(&b, "exchange = %q\ncommands = true\nreport = \"10m\"\n", t.Up)
	if t.Bundles {
		b.WriteString("bundle = true\n")
	}
	return b.Bytes()
}

// receiverFiles returns what the receiver at a broker needs, by file name.
func (t Topology) receiverFiles(cccc string, stations []Station, passwords map[string]string) map[string][]byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "# From `stationgate centre topology`, which writes this folder anew each time. Copy it to /etc/stationgate.\n\n")
	fmt.Fprintf(&b, "[spool]\ndir = \"/var/lib/stationgate\"\n\n[admin]\nlisten = \"127.0.0.1:9470\"\n")
	t.writeTypes(&b)
	user := receiverUser(cccc)
	t.writeAMQP(&b, "input.stations", cccc, user)
	fmt.Fprintf(&b, "queue = %q\n", t.receiverQueue(cccc))
	if !t.ReceiverQueue {
		b.WriteString("# Nothing else may read that queue. For one of its own, run the command with --receiver-queue.\n")
	}
	fmt.Fprintf(&b, "command_exchange = %q\nlist = \"stations.csv\"\nrepair = true\n", t.Down)
	b.WriteString("\n[sink.archive]\ntype = \"file\"\ndir = \"/var/lib/stationgate/archive/{CCCC}/{IIIII}/{yyyy}/{MM}\"\n")
	if t.Bundles {
		b.WriteString("\n# The other queues get their bulletins from this sink, unpacked.")
		t.writeAMQP(&b, "sink.consumers", cccc, user)
		fmt.Fprintf(&b, "exchange = %q\n", t.unpackedExchange())
	}
	login := t.login(user)
	return map[string][]byte{"stationgate.toml": b.Bytes(), "stations.csv": listFile(stations), login + ".password": []byte(passwords[login] + "\n")}
}

// writeAMQP starts the section of an input or a sink that logs in to a broker.
func (t Topology) writeAMQP(b *bytes.Buffer, section, cccc, user string) {
	url, _ := t.urlOf(cccc) // validate has checked it
	login := t.login(user)
	fmt.Fprintf(b, "\n[%s]\ntype = \"amqp\"\nurls = [%q]\nusername = %q\npassword_file = %q\n", section, url, login, filepath.Base(PasswordFile("", login)))
}

func (t Topology) writeTypes(b *bytes.Buffer) {
	for _, kind := range slices.Sorted(maps.Keys(t.Types)) {
		fmt.Fprintf(b, "\n[kind.%q]\ntype = %q\n", kind, t.Types[kind])
	}
}

// listFile returns a station list with only the columns that a receiver reads.
func listFile(stations []Station) []byte {
	rows := [][]string{{"station", "name", "province", "level", "gateway", "kinds"}}
	for _, s := range stations {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(s.Expected)) {
			kinds = append(kinds, kind+"="+s.Expected[kind].String())
		}
		rows = append(rows, []string{s.ID, s.Name, s.Province, s.Level, s.Gateway, strings.Join(kinds, " ")})
	}
	var b bytes.Buffer
	_ = csv.NewWriter(&b).WriteAll(rows) // a buffer takes everything
	return b.Bytes()
}
