package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fsnotify/fsnotify"
)

// FileServerOptions says which server to start.
type FileServerOptions struct {
	Scheme   string // "sftp" is OpenSSH. "ftp" and "ftps" are vsftpd, which with "ftps" insists on TLS.
	Dir      string // the login's folder; by default a new one
	NoRename bool   // it refuses to rename
	Config   string // further lines of its own config
}

// FileServer is a private vsftpd or sshd. It runs as the test's user, and is reached through links.
type FileServer struct {
	FileServerOptions
	Link     *Link   // for the login
	Data     []*Link // for each of FTP's passive ports
	User     string
	Password string // for FTP
	KeyFile  string // for SFTP
	HostKeys []string
	Certs    *Certs

	t       testing.TB
	home    string // of its config, keys and log
	address string
	command []string
	process *Process
}

// StartFileServer starts a server that lasts as long as the test.
func StartFileServer(t testing.TB, o FileServerOptions) *FileServer {
	t.Helper()
	s := &FileServer{FileServerOptions: o, t: t, home: t.TempDir()}
	if s.Dir == "" {
		s.Dir = t.TempDir()
	}
	if o.Scheme == "sftp" {
		s.configureSSH()
	} else {
		s.configureFTP()
	}
	t.Cleanup(func() {
		if s.Kill(); t.Failed() {
			t.Logf("the server's log ends:\n%s", tail(s.home+"/log"))
		}
	})
	s.Start()
	return s
}

func (s *FileServer) configureSSH() {
	me, err := user.Current()
	Must(s.t, err)
	if os.Geteuid() == 0 {
		Must(s.t, os.MkdirAll("/run/sshd", 0o755)) // The system's service would make it.
	}
	for name, kind := range map[string]string{"client": "ed25519", "host0": "ed25519", "host1": "ecdsa"} {
		Must(s.t, run(exec.Command("ssh-keygen", "-q", "-N", "", "-t", kind, "-f", s.home+"/"+name)))
	}
	for _, name := range []string{"host0", "host1"} {
		line, err := exec.Command("ssh-keygen", "-l", "-f", s.home+"/"+name+".pub").Output()
		Must(s.t, err)
		s.HostKeys = append(s.HostKeys, strings.Fields(string(line))[1])
	}
	s.User, s.KeyFile, s.address = me.Username, s.home+"/client", Loopback(FreePort())
	s.Link = NewLink(s.t, s.address)
	sftp := "internal-sftp -d " + s.Dir
	if s.NoRename {
		sftp += " -P rename,posix-rename,fsync"
	}
	config := fmt.Sprintf("ListenAddress %s\nHostKey %[2]s/host0\nHostKey %[2]s/host1\nAuthorizedKeysFile %[2]s/client.pub\n"+
		"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"+
		"Subsystem sftp internal-sftp\nForceCommand %s\n", s.address, s.home, sftp)
	Must(s.t, os.WriteFile(s.home+"/config", []byte(s.Config+config), 0o600))
	s.command = []string{"/usr/sbin/sshd", "-D", "-e", "-f", s.home + "/config"}
}

// configureFTP gives the server and its links a loopback address each, so that a passive port has the same number at both.
func (s *FileServer) configureFTP() {
	const ports = 24
	network, first := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250)), 9000
	s.User, s.Password, s.address = "anonymous", "s3cret-word", network+"1:"+strconv.Itoa(first)
	for port := first; port <= first+ports; port++ {
		s.Data = append(s.Data, newLinkAt(s.t, network+"2:"+strconv.Itoa(port), network+"1:"+strconv.Itoa(port)))
	}
	s.Link, s.Data = s.Data[0], s.Data[1:]
	// An anonymous login with a list of passwords needs no account on this machine.
	config := fmt.Sprintf("listen=YES\nlisten_address=%[1]s1\nlisten_port=%[2]d\npasv_address=%[1]s2\npasv_min_port=%[3]d\npasv_max_port=%[4]d\n"+
		"run_as_launching_user=YES\nseccomp_sandbox=NO\nisolate=NO\nisolate_network=NO\nanonymous_enable=YES\nanon_root=%[5]s\n"+
		"secure_email_list_enable=YES\nemail_password_file=%[6]s/passwords\ndelay_failed_login=0\nwrite_enable=YES\nanon_upload_enable=YES\n"+
		"anon_mkdir_write_enable=YES\nanon_other_write_enable=YES\nanon_world_readable_only=NO\n", network, first, first+1, first+ports, s.Dir, s.home)
	if s.Scheme == "ftps" {
		s.Certs = NewCerts(s.t)
		config += fmt.Sprintf("ssl_enable=YES\nallow_anon_ssl=YES\nforce_anon_logins_ssl=YES\nforce_anon_data_ssl=YES\nstrict_ssl_read_eof=YES\n"+
			"rsa_cert_file=%s\nrsa_private_key_file=%s\nssl_ciphers=HIGH\n", s.Certs.ServerCert, s.Certs.ServerKey)
	}
	if s.NoRename {
		config += "cmds_denied=RNFR,RNTO\n"
	}
	Must(s.t, os.WriteFile(s.home+"/passwords", []byte(s.Password+"\n"), 0o600))
	Must(s.t, os.WriteFile(s.home+"/config", []byte(config+s.Config), 0o600))
	s.command = []string{"/usr/sbin/vsftpd", s.home + "/config"}
}

// Start starts the server, or starts it again after Kill.
func (s *FileServer) Start() {
	s.t.Helper()
	var err error
	s.process, err = Spawn(exec.Command(s.command[0], s.command[1:]...), s.home+"/log")
	Must(s.t, err)
	Eventually(s.t, "the server to listen", func() bool { return !s.process.Running() || listening("tcp", s.address) })
	if !s.process.Running() {
		s.t.Fatalf("the server exited: %v", s.process.Wait())
	}
}

// Kill is kill -9 for the server and the processes of all its logins, which leave its process group.
func (s *FileServer) Kill() {
	if !s.process.Running() {
		return
	}
	family := []int{s.process.Pid()}
	for i := 0; i < len(family); i++ {
		_ = syscall.Kill(family[i], syscall.SIGSTOP) // It then starts no more. It may have ended already.
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", family[i]))
		for child := range strings.FieldsSeq(string(children)) {
			pid, err := strconv.Atoi(child)
			Must(s.t, err)
			family = append(family, pid)
		}
	}
	for _, pid := range family[1:] {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended already.
	}
	s.process.Kill()
}

// Set changes the conditions of all of the server's links.
func (s *FileServer) Set(c Conditions) {
	for _, link := range append([]*Link{s.Link}, s.Data...) {
		link.Set(c)
	}
}

// URL returns the URL of a folder below Dir.
func (s *FileServer) URL(folder string) string {
	return s.Scheme + "://" + s.Link.Addr + "/~/" + folder
}

// Sink returns the config of a sink that writes to a folder below Dir. Further settings can follow it.
func (s *FileServer) Sink(name, folder string) string {
	config := fmt.Sprintf("[sink.%s]\ntype = %q\nurls = [%q]\nusername = %q\n", name, strings.Replace(s.Scheme, "ftps", "ftp", 1), s.URL(folder), s.User)
	switch s.Scheme {
	case "sftp":
		return config + fmt.Sprintf("key_file = %q\nhost_key = %q\n", s.KeyFile, s.HostKeys[0])
	case "ftps":
		config += fmt.Sprintf("ca_file = %q\nserver_name = \"localhost\"\n", s.Certs.CA)
	}
	return config + fmt.Sprintf("password = %q\n", s.Password)
}

// HostPort returns the two parts of the login's address.
func (s *FileServer) HostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(s.Link.Addr) // A listener's address has both.
	return host, port
}

// Watch calls appeared with the name of each visible file that appears in Dir, in order.
func (s *FileServer) Watch(appeared func(name string)) {
	s.t.Helper()
	watcher, err := fsnotify.NewWatcher()
	Must(s.t, err)
	Must(s.t, watcher.Add(s.Dir))
	done := make(chan struct{})
	s.t.Cleanup(func() {
		watcher.Close()
		<-done
	})
	go func() {
		defer close(done)
		for event := range watcher.Events {
			if name := filepath.Base(event.Name); event.Has(fsnotify.Create) && name[0] != '.' {
				appeared(name)
			}
		}
	}()
}

// Track enters each file in a ledger the moment it appears, so that one which is not yet whole counts as damaged.
// The file's name stands for its UUID.
func (s *FileServer) Track(ledger *Ledger) {
	s.t.Helper()
	s.Watch(func(name string) {
		body, _ := os.ReadFile(filepath.Join(s.Dir, name)) // The ledger knows no empty bulletin.
		ledger.Arrived(name, body)
	})
}
