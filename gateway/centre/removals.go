package centre

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// removals is what a broker may still have of earlier plans. An import removes nothing, so a script does. Nobody
// knows which runs reached the broker, so an entry stays until the plan has use for it again.
type removals struct {
	Queues   []string    `toml:"queues,omitempty"` // of commands; one of bulletins is never deleted
	Shovels  []string    `toml:"shovels,omitempty"`
	Bindings [][3]string `toml:"bindings,omitempty"` // exchange, key and queue
}

func (d *definitions) removable() (r removals) {
	for _, q := range d.Queues {
		r.Queues = append(r.Queues, fmt.Sprint(q["name"]))
	}
	for _, p := range d.Parameters {
		r.Shovels = append(r.Shovels, p.Name)
	}
	for _, b := range d.Bindings {
		r.Bindings = append(r.Bindings, [3]string{b.Source, b.RoutingKey, b.Destination})
	}
	return r
}

// without returns, once each, the entries of all that current lacks.
func without[Entry comparable](all, current []Entry) []Entry {
	skip := make(map[Entry]bool, len(current))
	for _, entry := range current {
		skip[entry] = true
	}
	return slices.DeleteFunc(all, func(entry Entry) (drop bool) {
		drop, skip[entry] = skip[entry], true
		return drop
	})
}

// update adds what the last definitions had and the current ones lack. It also returns the queues of bulletins among that.
func (r removals) update(last, current *definitions) (updated removals, abandoned []string) {
	had, has := last.removable(), current.removable()
	for _, queue := range without(slices.Concat(r.Queues, had.Queues), has.Queues) {
		if strings.HasPrefix(queue, commandQueue()) {
			updated.Queues = append(updated.Queues, queue)
		} else {
			abandoned = append(abandoned, queue)
		}
	}
	updated.Shovels = without(slices.Concat(r.Shovels, had.Shovels), has.Shovels)
	updated.Bindings = without(slices.Concat(r.Bindings, had.Bindings), has.Bindings)
	return updated, abandoned
}

// revokeEnded takes every right from the logins that the last definitions had and these lack, so that an import alone
// refuses their next connection. It returns them all, and those for which that is new.
func (d *definitions) revokeEnded(last *definitions, passwords map[string]string) (ended, fresh []string) {
	current := map[string]bool{}
	for _, u := range d.Users {
		current[u.Name] = true
	}
	for _, p := range last.Permissions {
		if current[p.User] {
			continue
		}
		d.addUser(permission{User: p.User, Configure: nothing, Write: nothing, Read: nothing}, "")
		// A station that has moved to another province needs its password, if both share a broker.
		if password, moved := passwords[p.User]; moved {
			d.Users[len(d.Users)-1].Hash = hashPassword(password)
		}
		if ended = append(ended, p.User); p.Read != nothing {
			fresh = append(fresh, p.User)
		}
	}
	return ended, fresh
}

const scriptStart = `#!/bin/sh
# Brings the broker of %[1]s up to date. Run it there as root, with %[1]s.json beside it. It is safe to run again.
set -eu
rabbitmqctl import_definitions <"$(dirname "$0")/%[1]s.json"
`

// scriptRemovals is Erlang because rabbitmqctl has no command to remove a binding, and takes a second for each of its others.
// A broker checks a password only at login, so the open connections of a login that has ended are closed.
const scriptRemovals = `
# An import removes nothing. This removes the logins, bindings, command queues and shovels that have ended.
rabbitmqctl eval <<'END'
Vhost = %s, Who = <<"stationgate">>,
Logins = [%s],
Bindings = [%s],
Queues = [%s],
Shovels = [%s],
[begin
  rabbit_auth_backend_internal:clear_permissions(Login, Vhost, Who),
  rabbit_networking:close_all_user_connections(Login, "this login has ended"),
  [rabbit_auth_backend_internal:delete_user(Login, Who) || rabbit_auth_backend_internal:list_user_permissions(Login) =:= []]
 end || Login <- Logins, {ok, _} <- [rabbit_auth_backend_internal:lookup_user(Login)]],
[rabbit_binding:remove({binding, {resource, Vhost, exchange, From}, Key, {resource, Vhost, queue, To}, []}, Who) || {From, Key, To} <- Bindings],
[rabbit_amqqueue:delete(Queue, false, false, Who) || Name <- Queues, {ok, Queue} <- [rabbit_amqqueue:lookup({resource, Vhost, queue, Name})]],
[rabbit_runtime_parameters:clear(Vhost, <<"shovel">>, Name, Who) || Name <- Shovels],
ok.
END
`

// script returns a shell script that imports a broker's definitions, and then removes what has ended.
func (r removals) script(cccc, vhost string, logins []string) []byte {
	script := fmt.Appendf(nil, scriptStart, cccc)
	if len(logins)+len(r.Bindings)+len(r.Queues)+len(r.Shovels) == 0 {
		return script
	}
	var bindings []string
	for _, b := range r.Bindings {
		bindings = append(bindings, "{"+erlangTexts(b[:]...)+"}")
	}
	return fmt.Appendf(script, scriptRemovals,
		erlangTexts(vhost), erlangTexts(logins...), strings.Join(bindings, ",\n  "), erlangTexts(r.Queues...), erlangTexts(r.Shovels...))
}

// erlangTexts writes printable texts as Erlang binaries, with commas between them.
func erlangTexts(texts ...string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = "<<" + strconv.Quote(text) + "/utf8>>"
	}
	return strings.Join(quoted, ", ")
}
