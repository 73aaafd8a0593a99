//go:build !darwin

package policy

func platformMembers(string) []string { return nil }

func platformSystemSecrets() []string { return nil }
