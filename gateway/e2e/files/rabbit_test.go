//go:build servers

package files

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestEachStandardNameArrivesWithItsKindStationTimeAndCorrection(t *testing.T) {
	t.Parallel()
	// The type and level show in the routing key, which ends R.OBS.<CCCC>.
	want := map[string]string{
		"Z_SURF_I_58342_20181121040000_O_AWS_FTM-CCA.txt":        "N.58342.A.0001.0044.R001 58342 2018-11-21 04:00:00 CCA",
		"Z_SURF_I_59954_20190716100000_O_AWS_FTM_PQC.BIN":        "N.59954.A.0001.0044.R001 59954 2019-07-16 10:00:00 ",
		"Z_SURF_I_57941_20190222030000_O_AWS-MM_FTM_PQC.BIN":     "N.57941.A.0001.0043.R001 57941 2019-02-22 03:00:00 ",
		"Z_SURF_I_A1135-REG_20210709061700_O_AWS-MM_FTM_PQC.BIN": "P.A1135.A.0001.0043.R001 A1135 2021-07-09 06:17:00 ",
		"Z_RADI_I_59948_20190910090000_O_ARS-MM_FTM_PQC.bin":     "N.59948.D.0001.0006.R001 59948 2019-09-10 09:00:00 ",
		"Z_RADI_I_57494_20190702112400_O_ARS_FTM-CCB.txt":        "N.57494.D.0001.0007.R001 57494 2019-07-02 11:24:00 CCB",
		"Z_CAWN_I_58040_20191223000000_O_AR_FTM.txt":             "N.58040.G.0003.0001.R001 58040 2019-12-23 00:00:00 ",
		"Z_CAWN_I_58040_20191224000000_O_AR_FTM.BIN":             "N.58040.G.0003.0004.R001 58040 2019-12-24 00:00:00 ",
		"Z_SURF_I_57625_20181006150800_R_AWS_FTM.XML":            "N.57625.STATUS 57625 2018-10-06 15:08:00 ",
		"Z_SURF_I_57494_20200101000100_O_AWS-RSD-MM_FTM.BIN":     "N.57494.OTHER 57494 2020-01-01 00:01:00 ",
		"Z_SURF_I_57494_20200101000000_O_AWS-RD_FTM.txt":         "N.57494.OTHER 57494 2020-01-01 00:00:00 ",
		"Z_SURF_I_57494_20200101000000_O_AWS-PRF_FTM_PQC.txt":    "N.57494.OTHER 57494 2020-01-01 00:00:00 ",
		"Z_SURF_I_57494_20200101000000_R_META_FTM.txt":           "N.57494.METADATA 57494 2020-01-01 00:00:00 ",
	}
	vhost := rig.SharedRabbit(t).NewVhost(t)
	inbox := vhost.Collect(rig.Queue)
	d := rig.NewDaemon(t, rig.AMQPSink("province", vhost.URL())+"\n"+watched+`names = [{ match = "*_META_*", kind = "metadata" }]`)
	d.Mkdir("in")
	d.Start().WaitUp()
	const folder = "地面观测/202701/"
	for name := range want {
		d.WriteFile("in/"+folder+name, bodyFor(name))
	}
	for _, m := range inbox.Wait(len(want)) {
		name := rig.Header(m, "Filename")
		got := fmt.Sprintf("%s %s %s %s", strings.TrimPrefix(m.RoutingKey, "R.OBS.BCWH."), rig.Header(m, "IIIII"), rig.Header(m, "OBSTime"), rig.Header(m, "BBB"))
		if got != want[name] || rig.Header(m, "filePath") != folder+name || !bytes.Equal(m.Body, bodyFor(name)) {
			t.Errorf("%s: got %q at %q, want %q", name, got, rig.Header(m, "filePath"), want[name])
		}
		delete(want, name)
	}
}

func bodyFor(name string) []byte {
	switch strings.ToLower(name[len(name)-3:]) {
	case "xml":
		return []byte("<?xml version=\"1.0\" encoding=\"GB2312\"?>\r\n<Status>\xce\xe4\xba\xba</Status>\r\n")
	case "bin":
		body := []byte(strings.Repeat("0", 43) + "BUFR\x00\x01\x0c\x04")
		for b := range 256 {
			body = append(body, byte(b))
		}
		return append(body, "7777\r\r\n\x03"...)
	}
	return []byte("12345 67890" + ending)
}
