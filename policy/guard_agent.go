package policy

// Guard returns an agent's settings for the read guard, which need no host to
// be resolved, so that a hook can have them without making a plan.
func (p *Policy) Guard(agent string) (Guard, error) {
	table, err := p.resolve(agent)
	return table.Guard.plan(), err
}
