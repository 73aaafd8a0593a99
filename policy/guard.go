package policy

// Guard holds the read guard's settings.
type Guard struct{}
