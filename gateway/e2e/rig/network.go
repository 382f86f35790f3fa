package rig

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// National is the national broker's virtual host in a Network.
const National = "BABJ"

// Shovel is the plugin that a Network's node needs.
const Shovel = "rabbitmq_shovel"

// Network is what "centre topology" makes of a station list, with one node playing every broker.
// Its list and definitions last as long as the node.
type Network struct {
	Rabbit *Rabbit
}

// Command prepares "stationgate centre args..." in the folder that holds stations.csv and network/.
func (n Network) Command(ctx context.Context, t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(ctx, Binary(t), append([]string{"centre"}, args...)...)
	cmd.Dir = n.Rabbit.Dir
	return cmd
}

// Generate writes stations.csv and its definitions, and returns their files in the order for importing.
// The shovels reach the national broker at url or, if that is empty, where they did before.
func (n Network) Generate(t testing.TB, list, url string, flags ...string) []string {
	t.Helper()
	Must(t, os.WriteFile(n.Rabbit.path("stations.csv"), []byte(list), 0o600))
	var stderr strings.Builder
	if url != "" {
		flags = append(flags, "--national", url)
	}
	cmd := n.Command(t.Context(), t, append([]string{"topology", "stations.csv"}, flags...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("centre topology: %v\n%s", err, &stderr)
	}
	return strings.Fields(string(out))
}

// Import loads definitions by the function that rabbitmqctl calls, which spares its start-up.
func (n Network) Import(t testing.TB, files ...string) {
	t.Helper()
	for _, file := range files {
		n.Rabbit.Eval(t, `{ok, Text} = file:read_file(%q), ok = rabbit_definitions:import_raw(Text).`, n.Rabbit.path(file))
	}
}

// ImportWithCtl starts an import as the manual says to: on standard input, since rabbitmqctl may run
// as a user who cannot read the file.
func (n Network) ImportWithCtl(t testing.TB, file string) {
	t.Helper()
	definitions, err := os.Open(n.Rabbit.path(file))
	Must(t, err)
	defer definitions.Close()
	cmd := n.Rabbit.command(t.Context(), "rabbitmqctl", "import_definitions")
	cmd.Stdin = definitions
	Must(t, run(cmd))
}

// Audit starts "centre audit". What it returns ends that, and decodes its report.
func (n Network) Audit(t testing.TB, flags ...string) (finish func(report any)) {
	t.Helper()
	cmd := n.Command(t.Context(), t, append([]string{"audit", "--for", "0", "--grace", "0", "--json"}, flags...)...)
	var out bytes.Buffer
	cmd.Stdout = &out
	notes, err := cmd.StderrPipe()
	Must(t, err)
	Must(t, cmd.Start())
	if note, _ := bufio.NewReader(notes).ReadString('\n'); !strings.HasPrefix(note, "Listening") {
		t.Fatalf("centre audit: %s", note)
	}
	return func(report any) {
		t.Helper()
		Must(t, cmd.Process.Signal(os.Interrupt))
		if err := errors.Join(cmd.Wait(), json.Unmarshal(out.Bytes(), report)); err != nil {
			t.Errorf("centre audit: %v", err)
		}
	}
}

// RunScript runs a broker's script, which imports its definitions and removes what has ended.
func (n Network) RunScript(t testing.TB, cccc string) {
	t.Helper()
	Must(t, run(n.Rabbit.command(t.Context(), "sh", filepath.Join("network", cccc+".sh"))))
}

// Station returns a gateway's generated config, with its password file where it was written.
func (n Network) Station(t testing.TB, id string) string {
	t.Helper()
	config, err := os.ReadFile(n.Rabbit.path("network/stations/" + id + ".toml"))
	Must(t, err)
	return strings.ReplaceAll(string(config), `password_file = "`, `password_file = "`+n.Rabbit.path("network/passwords")+"/")
}

// Receiver prepares a daemon from a broker's generated folder, with its spool in spool/, its archive in archive/ and no page.
// Pairs of texts replace others in its config.
func (n Network) Receiver(t testing.TB, cccc string, pairs ...string) *Daemon {
	t.Helper()
	d := NewDaemon(t, "")
	from := n.Rabbit.path("network/receivers/" + cccc)
	files, err := os.ReadDir(from)
	Must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(from, file.Name()))
		Must(t, err)
		if file.Name() != "stationgate.toml" {
			d.WriteFile(file.Name(), content)
			continue
		}
		pairs = append(pairs, "/var/lib/stationgate/", "", "/var/lib/stationgate", "spool", "127.0.0.1:9470", "")
		d.WriteConfig(strings.NewReplacer(pairs...).Replace(string(content)) + NoStation)
	}
	return d
}

// Shovels returns how many shovels are running.
func (n Network) Shovels(t testing.TB) (running int) {
	t.Helper()
	_, err := fmt.Sscan(n.Rabbit.Eval(t, `length([S || S <- rabbit_shovel_status:status(), is_tuple(element(3, S)), element(1, element(3, S)) == running]).`), &running)
	Must(t, err)
	return running
}

// URL returns the address of a broker's virtual host.
func (n Network) URL(cccc string) string { return "amqp://" + n.Rabbit.Addr + "/" + cccc }

// PasswordFile returns the path of a generated password.
func (n Network) PasswordFile(user string) string {
	return filepath.Join(n.Rabbit.Dir, "network", "passwords", user+".password")
}

// Vhost lets guest into a broker's virtual host.
func (n Network) Vhost(t testing.TB, cccc string) *Vhost {
	t.Helper()
	v := &Vhost{Name: cccc, Rabbit: n.Rabbit, t: t}
	v.permit("guest")
	return v
}

// Gateway returns the config of a listed gateway: who it is, and a sink that takes commands from its
// province's broker at addr.
func (n Network) Gateway(station, province, addr string, also ...string) string {
	return fmt.Sprintf("\n[station]\nid = %q\nprovince = %q\nalso = %s\n", station, province, strings.ReplaceAll(fmt.Sprintf("%q", also), " ", ",")) +
		fmt.Sprintf("[sink.province]\ntype = \"amqp\"\nurls = [\"amqp://%s/%s\"]\nusername = %q\npassword_file = %q\ncommands = true\n",
			addr, province, station, n.PasswordFile(station))
}
