package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// RabbitOptions says how a node differs from the plainest one.
type RabbitOptions struct {
	Plugins []string // such as "rabbitmq_shovel"
	Conf    string   // further lines of rabbitmq.conf
	TLS     *Certs   // adds a listener at TLSAddr that demands a client certificate
	Prefix  string   // the installation to run, in place of $STATIONGATE_RABBITMQ
}

// Rabbit is a private RabbitMQ node, whose user is guest with the password guest. It is Debian's, unless
// $STATIONGATE_RABBITMQ names the prefix of another, such as conda-forge's, with lib/rabbitmq and lib/erlang.
type Rabbit struct {
	Addr, TLSAddr string
	Dir           string

	name, distribution string
	env                []string
	node               *Process
	*rabbitPeers
}

// rabbitPeers is what the nodes of one cluster share.
type rabbitPeers struct {
	prefix, cookie string // the installation, which is Debian's if empty, and the secret between nodes
	erlangFlags    string
	epmdPort       int
	epmd           *Process
	vhosts         atomic.Int64
}

func newRabbitPeers(prefix string) *rabbitPeers {
	return &rabbitPeers{prefix: cmp.Or(prefix, os.Getenv("STATIONGATE_RABBITMQ")), cookie: rand.Text(), epmdPort: FreePort()}
}

// StartRabbit starts a node that lasts as long as the test. That costs seconds of CPU: a test that does
// not disturb the whole node should take a Vhost of SharedRabbit.
func StartRabbit(t testing.TB, options RabbitOptions) *Rabbit {
	t.Helper()
	r, err := NewRabbit(options)
	Must(t, err)
	t.Cleanup(r.Close)
	return r
}

// SharedRabbit returns the plain node that all tests of the process share.
func SharedRabbit(t testing.TB) *Rabbit {
	t.Helper()
	r, err := sharedRabbit()
	Must(t, err)
	return r
}

var sharedRabbit = sync.OnceValues(func() (*Rabbit, error) {
	r, err := NewRabbit(RabbitOptions{})
	if err == nil {
		AtExit(r.Close)
	}
	return r, err
})

// NewRabbit starts a node that the caller must Close.
func NewRabbit(options RabbitOptions) (*Rabbit, error) {
	r := &Rabbit{name: "rig@localhost", rabbitPeers: newRabbitPeers(options.Prefix)}
	err := r.prepare(options)
	if err == nil {
		err = r.start()
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("starting RabbitMQ (make test installs it): %w", err)
	}
	return r, nil
}

// prepare writes the node's files, and starts a port mapper unless a peer has done so: the usual one
// would listen on every interface and outlive the test.
func (r *Rabbit) prepare(options RabbitOptions) (err error) {
	if r.Dir, err = os.MkdirTemp("", "sg-rabbit"); err != nil {
		return err
	}
	r.Addr = Loopback(FreePort())
	conf := "listeners.tcp.1 = " + r.Addr + "\nlog.console = true\nlog.console.use_colors = off\nlog.file = false\n" + options.Conf + "\n"
	if c := options.TLS; c != nil {
		r.TLSAddr = Loopback(FreePort())
		conf += fmt.Sprintf("listeners.ssl.1 = %s\nssl_options.cacertfile = %s\nssl_options.certfile = %s\n"+
			"ssl_options.keyfile = %s\nssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n",
			r.TLSAddr, c.CA, c.ServerCert, c.ServerKey)
	}
	distributionPort := FreePort()
	r.distribution = Loopback(distributionPort)
	// Schedulers that spin while they wait would take the CPU from the program under test.
	const erlang = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
	r.env = append(os.Environ(),
		"HOME="+r.Dir, "PATH="+rabbitPath(r.prefix), "LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+strconv.Itoa(r.epmdPort), "ERL_CRASH_DUMP_SECONDS=0",
		"RABBITMQ_NODENAME="+r.name, "RABBITMQ_DIST_PORT="+strconv.Itoa(distributionPort),
		"RABBITMQ_CONF_ENV_FILE="+r.path("env.conf"), "RABBITMQ_CONFIG_FILE="+r.path("rabbitmq.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+r.path("advanced.config"), "RABBITMQ_ENABLED_PLUGINS_FILE="+r.path("plugins"),
		"RABBITMQ_MNESIA_BASE="+r.path("data"), "RABBITMQ_LOG_BASE="+r.Dir,
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+P 65536 +Q 8192 "+r.erlangFlags+" "+erlang, "RABBITMQ_CTL_ERL_ARGS="+erlang,
		// With these two the start script becomes the node, and does not wait beside it.
		"RABBITMQ_ALLOW_INPUT=1", "RABBITMQ_SERVER_START_ARGS=-noinput",
	)
	err = errors.Join(
		os.WriteFile(r.path("rabbitmq.conf"), []byte(conf), 0o600),
		os.WriteFile(r.path("plugins"), []byte("["+strings.Join(options.Plugins, ",")+"].\n"), 0o600),
		os.WriteFile(r.path(".erlang.cookie"), []byte(r.cookie), 0o400),
	)
	if err != nil || r.epmd != nil {
		return err
	}
	if r.epmd, err = Spawn(r.command(context.Background(), "epmd"), r.path("log")); err != nil {
		return err
	}
	return r.await(r.epmd, func() bool { return listening("tcp", Loopback(r.epmdPort)) })
}

// rabbitPath puts the real scripts first: Debian's in /usr/sbin switch to the system's user and node.
func rabbitPath(prefix string) string {
	first := "/usr/lib/rabbitmq/bin"
	if prefix != "" {
		first = prefix + "/lib/rabbitmq/sbin:" + prefix + "/lib/erlang/bin"
	}
	return first + ":" + os.Getenv("PATH")
}

func (r *Rabbit) path(name string) string { return filepath.Join(r.Dir, name) }

// command goes through env, which looks the program up in the node's PATH rather than the test's.
func (r *Rabbit) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "env", args...)
	cmd.Dir, cmd.Env = r.Dir, r.env
	return cmd
}

func (r *Rabbit) start() (err error) {
	if r.node, err = Spawn(r.command(context.Background(), "rabbitmq-server"), r.path("log")); err != nil {
		return err
	}
	return r.await(r.node, func() bool {
		if !listening("tcp", r.Addr) {
			return false
		}
		out, _ := r.eval("rabbit:is_running().") // an error is one more way of not being ready
		return out == "true"
	})
}

func (r *Rabbit) await(p *Process, ready func() bool) error {
	// Erlang boots many times more slowly on a busy machine than other programs do.
	decided := func() bool { return !p.Running() || ready() }
	if !pollFor(4*Patience, decided) || !p.Running() {
		return fmt.Errorf("%s did not come up:\n%s", p.cmd.Args[1], tail(r.path("log")))
	}
	return nil
}

// Start starts a stopped or killed node again, with its ports and its data.
func (r *Rabbit) Start(t testing.TB) {
	t.Helper()
	Must(t, r.start())
}

// Stop shuts the node down in good order.
func (r *Rabbit) Stop(t testing.TB) {
	t.Helper()
	r.node.Signal(syscall.SIGTERM)
	Must(t, r.node.Wait())
}

// Kill is kill -9.
func (r *Rabbit) Kill() { r.node.Kill() }

// Freeze stops the node's process, as a hung machine would: its connections stay open, and say nothing.
func (r *Rabbit) Freeze() { r.node.Freeze() }

// Thaw lets a frozen node go on.
func (r *Rabbit) Thaw() { r.node.Thaw() }

// Close ends the node for good, and removes its files.
func (r *Rabbit) Close() {
	r.node.Kill()
	r.epmd.Kill()
	os.RemoveAll(r.Dir)
}

// Ctl runs rabbitmqctl, which must succeed, and returns what it printed. Eval is far quicker.
func (r *Rabbit) Ctl(t testing.TB, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	out, err := r.command(ctx, append([]string{"rabbitmqctl", "-q"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("rabbitmqctl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// Eval evaluates Erlang expressions, which end in a full stop, in the node, and returns the last value.
func (r *Rabbit) Eval(t testing.TB, format string, args ...any) string {
	t.Helper()
	out, err := r.eval(fmt.Sprintf(format, args...))
	Must(t, err)
	return out
}

func (r *Rabbit) eval(code string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := r.command(ctx, "erl_call", "-address", r.distribution, "-c", r.cookie, "-h", "call"+rand.Text(), "-e")
	cmd.Stdin = strings.NewReader(code + "\n")
	out, err := cmd.CombinedOutput()
	value, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "{ok, ")
	if err != nil || !ok {
		return "", errors.Join(fmt.Errorf("evaluating %s: %s", code, out), err)
	}
	return strings.TrimSuffix(value, "}"), nil
}

// MemoryAlarm raises or clears the alarm under which the node stops reading from publishers.
func (r *Rabbit) MemoryAlarm(t testing.TB, on bool) {
	t.Helper()
	watermark := "0.4"
	if on {
		watermark = "0.0000001"
	}
	r.Eval(t, "vm_memory_monitor:set_vm_memory_high_watermark(%s).", watermark)
	Eventually(t, "the memory alarm to change", func() bool { return (r.Eval(t, "rabbit_alarm:get_alarms().") != "[]") == on })
}
