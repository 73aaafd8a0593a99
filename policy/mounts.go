package policy

import (
	"cmp"
	"slices"
	"strings"
)

// mounts turns the grants into the fewest mounts, parents first.
func (p *planner) mounts() []Mount {
	// Of several grants on one path, the first in this order stands.
	rank := func(g grant) int {
		switch {
		case g.Rule == Observed:
			return 4
		case g.Kind == MountWrite:
			return 0
		case g.Kind == MountRead:
			return 2
		case g.Kind == MountLink:
			return 3
		}
		return 1
	}
	grants := p.grants
	addLinks := func(at place, rule string) {
		for _, link := range at.links {
			link.Rule = rule
			grants = append(grants, grant{Mount: link})
		}
	}
	for _, g := range p.grants {
		addLinks(g.at, g.Rule)
	}
	addLinks(p.files.resolve(p.req.Home), "home")
	order := make([]*grant, len(grants))
	for i := range grants {
		order[i] = &grants[i]
	}
	slices.SortStableFunc(order, func(a, b *grant) int {
		if a.Path == b.Path {
			return cmp.Compare(rank(*a), rank(*b))
		}
		return strings.Compare(a.Path, b.Path)
	})
	var mounts []Mount
	kept := make(map[string]Mount, len(order))
	for _, g := range order {
		if parent, held := holder(kept, g.Path); !held || parent.Path != g.Path && needed(*g, parent) {
			mounts = append(mounts, g.Mount)
			kept[g.Path] = g.Mount
		}
	}
	return mounts
}

// needed reports whether a grant adds anything to the mount that holds it.
func needed(g grant, parent Mount) bool {
	switch g.Kind {
	case MountLink:
		return !parent.showsHost()
	case MountRead:
		return !parent.showsHost() || parent.Rule == Observed
	case MountWrite:
		return parent.Kind != MountWrite
	case MountCache, MountPrivate:
		// There is nowhere to mount it in a tree that cannot be changed.
		return g.at.exists || parent.Kind != MountRead
	}
	return true
}

// showsHost reports whether the host's own content is seen through m.
func (m Mount) showsHost() bool {
	return m.Kind != MountLink && (m.Seeded || m.Kind != MountCache && m.Kind != MountPrivate)
}

func mountsByPath(mounts []Mount) map[string]Mount {
	byPath := make(map[string]Mount, len(mounts))
	for _, mount := range mounts {
		byPath[mount.Path] = mount
	}
	return byPath
}

// holder returns the deepest mount at or above name.
func holder(mounts map[string]Mount, name string) (Mount, bool) {
	for {
		mount, ok := mounts[name]
		if ok || len(name) <= 1 {
			return mount, ok
		}
		name = name[:max(strings.LastIndexByte(name, '/'), 1)]
	}
}
