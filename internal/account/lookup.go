package account

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// ErrUnknown means that neither the local files nor a directory service know
// the user or group.
var ErrUnknown = errors.New("no such account")

// Columns of the passwd and group databases.
const (
	nameColumn = 0
	idColumn   = 2
)

// Current returns the account of this process, with the groups that it holds
// now. A uid that nobody has named, as in a container, is named by its number.
func Current() (Account, error) {
	uid := strconv.Itoa(os.Geteuid())
	a, err := user(idColumn, uid)
	if errors.Is(err, ErrUnknown) {
		a = Account{Name: uid, UID: uint32(os.Geteuid()), Home: os.Getenv("HOME"), Shell: "/bin/sh"}
	} else if err != nil {
		return Account{}, err
	}
	a.GID = uint32(os.Getegid())
	groups, err := os.Getgroups()
	for _, gid := range groups {
		a.Groups = append(a.Groups, uint32(gid))
	}
	return a, err
}

// ByUID returns the account with this uid, and the groups it would log in with.
func ByUID(uid uint32) (Account, error) {
	return withGroups(user(idColumn, strconv.FormatUint(uint64(uid), 10)))
}

// ByName is [ByUID] for a user name.
func ByName(name string) (Account, error) {
	return withGroups(user(nameColumn, name))
}

// GroupID returns the gid of the group with this name.
func GroupID(name string) (uint32, error) {
	fields, err := entry("group", nameColumn, name)
	if err != nil {
		return 0, err
	}
	return parseID(fields[idColumn])
}

func user(column int, key string) (Account, error) {
	fields, err := entry("passwd", column, key)
	if err != nil {
		return Account{}, err
	}
	if len(fields) != 7 {
		return Account{}, fmt.Errorf("the passwd entry of %q has %d fields, not 7", key, len(fields))
	}
	uid, uidErr := parseID(fields[2])
	gid, gidErr := parseID(fields[3])
	return Account{Name: fields[0], UID: uid, GID: gid, Home: fields[5], Shell: fields[6]}, errors.Join(uidErr, gidErr)
}

func withGroups(a Account, err error) (Account, error) {
	if err != nil {
		return Account{}, err
	}
	out, err := getent("initgroups", a.Name)
	if err != nil {
		return Account{}, err
	}
	a.Groups = []uint32{a.GID}
	for field := range strings.FieldsSeq(strings.TrimPrefix(out, a.Name)) {
		if gid, err := parseID(field); err == nil && !slices.Contains(a.Groups, gid) {
			a.Groups = append(a.Groups, gid)
		}
	}
	return a, nil
}

// entry reads the local file first, which spares most look-ups a process.
// Without cgo, only getent reaches a directory service.
func entry(database string, column int, key string) ([]string, error) {
	local, _ := os.ReadFile("/etc/" + database)
	if fields := find(string(local), column, key); fields != nil {
		return fields, nil
	}
	out, err := getent(database, key)
	if err != nil {
		return nil, err
	}
	if fields := find(out, column, key); fields != nil {
		return fields, nil
	}
	return nil, fmt.Errorf("%q is not in the %s database: %w", key, database, ErrUnknown)
}

func find(database string, column int, key string) []string {
	for line := range strings.Lines(database) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if len(fields) > idColumn && fields[column] == key {
			return fields
		}
	}
	return nil
}

func parseID(s string) (uint32, error) {
	id, err := strconv.ParseUint(s, 10, 32)
	return uint32(id), err
}
