package policy

// Network says where a sandbox may connect. The zero value reaches nothing.
type Network struct{}
