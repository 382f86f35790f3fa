package host

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// locate returns the program's path, if it is safe to run. Arguments that name files are checked in the same
// way, since in ["python3", "sink.py"] it is the script that matters.
func (p *Program) locate() (string, error) {
	program, err := p.find()
	if err != nil {
		return "", fmt.Errorf("command: %w", err)
	}
	files := []string{program}
	for _, arg := range p.Command[1:] {
		if info, err := os.Stat(p.resolve(arg)); err == nil && info.Mode().IsRegular() {
			files = append(files, p.resolve(arg))
		}
	}
	for _, file := range files {
		if err := checkOwnership(file); err != nil {
			return "", fmt.Errorf("command: another user could replace %s: %w", file, err)
		}
	}
	return program, p.checkPin(files)
}

func (p *Program) resolve(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.base, path)
	}
	absolute, _ := filepath.Abs(path) // It fails only without a working folder.
	return cmp.Or(absolute, path)
}

// find searches the plugin's PATH, not the gateway's, so that a check in a shell agrees with the service.
func (p *Program) find() (string, error) {
	name := p.Command[0]
	if strings.Contains(name, "/") {
		return p.resolve(name), checkExecutable(p.resolve(name))
	}
	search := cmp.Or(p.Env["PATH"], defaultPath)
	for _, dir := range filepath.SplitList(search) {
		if path := p.resolve(filepath.Join(dir, name)); checkExecutable(path) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no program %q in %s; give its path, such as %q", name, search, "./"+name)
}

func checkExecutable(path string) error {
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
		return fmt.Errorf("%s is not an executable file; chmod +x it, or put its interpreter before it", path)
	}
	return err
}

// checkOwnership fails if anyone but root and this user can change what path leads to.
// The caller has already run os.Stat on path, so its links do not loop.
func checkOwnership(path string) error {
	for ; ; path = filepath.Dir(path) {
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		mode := info.Mode()
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
			return fmt.Errorf("%s belongs to user %d; chown it to root", path, stat.Uid)
		}
		switch {
		case mode&fs.ModeSymlink != 0:
			if err := checkLink(path); err != nil {
				return err
			}
		case mode.IsDir() && mode&fs.ModeSticky != 0: // as in /tmp, only its owner can replace an entry
		case mode&0o022 != 0:
			return fmt.Errorf("others can write to %s; chmod go-w it", path)
		}
		if path == "/" {
			return nil
		}
	}
}

func checkLink(link string) error {
	target, err := os.Readlink(link)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(target) {
		dir, err := filepath.EvalSymlinks(filepath.Dir(link))
		if err != nil {
			return err
		}
		target = filepath.Join(dir, target)
	}
	return checkOwnership(target)
}

func (p *Program) checkPin(files []string) error {
	if p.SHA256 == "" {
		return nil
	}
	var found []string
	for _, file := range files {
		sum, err := digest(file)
		if err != nil {
			return fmt.Errorf("sha256: %w", err)
		}
		if strings.EqualFold(sum, p.SHA256) {
			return nil
		}
		found = append(found, file+" has "+sum)
	}
	return fmt.Errorf("sha256: the program is not the pinned one (%s); if you replaced it, change the setting", strings.Join(found, ", "))
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
