package config

// Changes is what a reload did, in terms such as "sink province".
type Changes struct {
	Started     []string `json:"started"`
	Restarted   []string `json:"restarted"`
	Stopped     []string `json:"stopped"`
	NeedRestart []string `json:"need_restart"` // settings that stay as they were until the daemon restarts
}

// KeepFixed puts back the settings of old that only a restart can change, and names those that differed.
func (c *Config) KeepFixed(old *Config) (names []string) {
	keep(&names, "spool.dir", old.Spool.Dir, &c.Spool.Dir)
	keep(&names, "admin.listen", old.Admin.Listen, &c.Admin.Listen)
	keep(&names, "admin.socket", old.Admin.Socket, &c.Admin.Socket)
	keep(&names, "log.format", old.Log.Format, &c.Log.Format)
	return names
}

func keep[T comparable](names *[]string, name string, was T, is *T) {
	if *is != was {
		*names, *is = append(*names, name), was
	}
}
