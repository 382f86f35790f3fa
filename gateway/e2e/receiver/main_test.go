package receiver

import (
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.MainWide(m) }
