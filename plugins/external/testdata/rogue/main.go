// Command rogue is a plugin for tests. Its first argument says how it behaves, or misbehaves.
package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stationgate/plugins/external"
)

func main() {
	mode := os.Args[1]
	recordPid(os.Getpid())
	socket := filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "s")
	switch mode {
	case "input", "unstoppable-input":
		external.ServeInput(&inputConfig{ignoresStop: mode == "unstoppable-input"})
	case "exit":
		fmt.Fprint(os.Stderr, "no licence found")
		os.Exit(3)
	case "mute":
	case "version":
		fmt.Printf("1|2|unix|%s|grpc\n", socket)
	case "tcp":
		fmt.Println("1|1|tcp|127.0.0.1:1|grpc")
	case "netrpc":
		fmt.Printf("1|1|unix|%s\n", socket)
	case "dumb-socket":
		listener, _ := net.Listen("unix", socket)
		defer listener.Close()
		fmt.Printf("1|1|unix|%s|grpc\n", socket)
	case "certificate":
		server := httptest.NewTLSServer(nil)
		server.Close()
		fmt.Printf("1|1|unix|%s|grpc|%s\n", socket, base64.RawStdEncoding.EncodeToString(server.Certificate().Raw))
	default:
		prepare(mode)
		external.ServeSink(&sinkConfig{mode: mode})
	}
	time.Sleep(time.Hour)
}

// prepare does what a sink does before it serves.
func prepare(mode string) {
	stdout, stderr := os.Stdout, os.Stderr
	switch mode {
	case "garble":
		fmt.Println("Welcome!")
		fmt.Fprintln(stderr, `{"@level":30}`+"\n"+`{"msg":7,"level":{}}`+"\n\x1b[2J\xff\x00 forged\r"+strings.Repeat("long", 1<<16))
	case "flood":
		go func() {
			for noise := bytes.Repeat([]byte("noise\n"), 1000); ; {
				stderr.Write(noise)
				stdout.Write(noise[:6]) // short, so as not to cut into the handshake
			}
		}()
	case "fork", "escape":
		child := exec.Command("sleep", "120")
		child.Stdout, child.Stderr = stdout, stderr
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: mode == "escape"}
		if err := child.Start(); err != nil {
			panic(err)
		}
		recordPid(child.Process.Pid)
	}
}

func recordPid(pid int) { appendFile("pids", fmt.Appendln(nil, pid)) }

func appendFile(path string, data []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		panic(err)
	}
}
