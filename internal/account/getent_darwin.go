package account

import (
	"errors"
	osuser "os/user"
	"strings"
)

// getent answers as that program would, from Open Directory, which os/user
// reaches here without cgo.
func getent(database, key string) (string, error) {
	if database == "group" {
		group, err := osuser.LookupGroup(key)
		if err != nil {
			return "", unlessUnknown(err)
		}
		return group.Name + ":*:" + group.Gid + ":", nil
	}
	lookUp := osuser.Lookup
	if _, err := parseID(key); err == nil {
		lookUp = osuser.LookupId
	}
	found, err := lookUp(key)
	if err != nil {
		return "", unlessUnknown(err)
	}
	if database == "initgroups" {
		groups, err := found.GroupIds()
		return found.Username + " " + strings.Join(groups, " "), err
	}
	return strings.Join([]string{found.Username, "*", found.Uid, found.Gid, "", found.HomeDir, "/bin/zsh"}, ":"), nil
}

func unlessUnknown(err error) error {
	if errors.As(err, new(osuser.UnknownUserError)) || errors.As(err, new(osuser.UnknownUserIdError)) || errors.As(err, new(osuser.UnknownGroupError)) {
		return nil
	}
	return err
}
