package sftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

// logins returns the ways to log in. It reads the files anew.
func (c *Config) logins() (methods []ssh.AuthMethod, err error) {
	password, err := c.Secret()
	if err != nil {
		return nil, err
	}
	if c.KeyFile != "" {
		key, unlocked, err := readKey(string(c.KeyFile), password)
		if err != nil {
			return nil, fmt.Errorf("key_file: %w", err)
		}
		if methods = append(methods, ssh.PublicKeys(key)); unlocked {
			return methods, nil // A passphrase is not for the server to see.
		}
	}
	if password != "" {
		methods = append(methods, ssh.Password(string(password)),
			ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) ([]string, error) {
				return slices.Repeat([]string{string(password)}, len(questions)), nil
			}))
	}
	return methods, nil
}

// readKey reads a private key, and says whether that took the passphrase.
func readKey(path string, passphrase plugins.Secret) (key ssh.Signer, unlocked bool, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, false, err
	}
	text = []byte(strings.TrimLeft(string(text), "\ufeff \t\r\n"))
	key, err = ssh.ParsePrivateKey(text)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		if key, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase)); err != nil {
			return nil, false, fmt.Errorf("%s needs its passphrase; give that as password or password_file", path)
		}
		return key, true, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s holds no private key as ssh-keygen writes one; name the file without .pub, or export a PuTTY key for OpenSSH", path)
	}
	return key, false, nil
}

// dial logs in at a server that shows a trusted key. A server has a key of each of several types
// and shows one for each connection, so after an unknown key it is asked for the other types.
func (c *Config) dial(ctx context.Context, at remote.URL, monitor plugins.Monitor) (remote.Server, error) {
	methods, err := c.logins()
	if err != nil {
		return nil, plugins.Later(err)
	}
	var untrusted error
	for algorithms := []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA,
	}; ; {
		conn, err := remote.Connect(ctx, at.Address(), monitor)
		if err != nil {
			return nil, cmp.Or(untrusted, err)
		}
		var unknown ssh.PublicKey
		secured, channels, requests, err := ssh.NewClientConn(conn, at.Address(), &ssh.ClientConfig{
			User: c.Username, Auth: methods, HostKeyAlgorithms: algorithms,
			HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
				if slices.ContainsFunc(c.HostKeys, func(text string) bool { return fingerprintIn(text) == ssh.FingerprintSHA256(key) }) {
					return nil
				}
				unknown = key
				return errors.New("unknown host key")
			},
		})
		switch {
		case err == nil:
			return newServer(ssh.NewClient(secured, channels, requests))
		case strings.Contains(err.Error(), "unable to authenticate"):
			return nil, plugins.Later(fmt.Errorf("the server refused the login of %s: check username, and the key or password", c.Username))
		case !strings.Contains(err.Error(), "unknown host key"):
			return nil, cmp.Or(untrusted, fmt.Errorf("no SSH login at %s: %w", at.Address(), err))
		}
		untrusted = cmp.Or(untrusted, c.distrust(unknown))
		algorithms = slices.DeleteFunc(slices.Clone(algorithms), func(name string) bool {
			return name == unknown.Type() || unknown.Type() == ssh.KeyAlgoRSA && strings.Contains(name, "rsa")
		})
		if len(c.HostKeys) == 0 || len(algorithms) == 0 {
			return nil, untrusted
		}
	}
}

func (c *Config) distrust(key ssh.PublicKey) error {
	problem := "is not yet trusted"
	if len(c.HostKeys) > 0 {
		problem = "is not in host_key: the server was set up anew, or is not the one that you mean"
	}
	return plugins.Later(fmt.Errorf("the server's %s key %s. If its keeper confirms this fingerprint, trust it with host_key = %q",
		key.Type(), problem, ssh.FingerprintSHA256(key)))
}
