package gitvet

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// A setting is one line of a git configuration. Section and key are in lower case.
type setting struct {
	section, subsection, key, value string
}

func (s setting) name() string {
	if s.subsection == "" {
		return s.section + "." + s.key
	}
	return s.section + "." + s.subsection + "." + s.key
}

// parseConfig reads the syntax in git-config(1). It refuses whatever is odd,
// so that git can never find a setting in a file where it found none.
func parseConfig(content []byte) ([]setting, error) {
	if len(content) > MaxConfig {
		return nil, fmt.Errorf("larger than %d bytes", MaxConfig)
	}
	content = bytes.ReplaceAll(bytes.TrimPrefix(content, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	if bytes.ContainsAny(content, "\x00\r\v\f") {
		return nil, errors.New("holds a control character")
	}
	p := parser{rest: string(content) + "\n"}
	for p.rest != "" {
		if !p.item() {
			line := bytes.Count(content[:min(len(content), len(content)+1-len(p.rest))], []byte("\n")) + 1
			return nil, fmt.Errorf("line %d is not git's syntax", line)
		}
	}
	return p.settings, nil
}

type parser struct {
	rest     string
	header   setting
	settings []setting
}

// item consumes white space, a comment, a header or a setting.
func (p *parser) item() bool {
	switch p.rest[0] {
	case ' ', '\t', '\n':
		p.rest = p.rest[1:]
	case '#', ';':
		_, p.rest, _ = strings.Cut(p.rest, "\n")
	case '[':
		p.rest = p.rest[1:]
		return p.sectionHeader()
	default:
		return p.setting()
	}
	return true
}

func (p *parser) take(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

func (p *parser) word(punctuation string) string {
	rest := strings.TrimLeft(p.rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+punctuation)
	word := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return strings.ToLower(word)
}

func (p *parser) sectionHeader() bool {
	section, dotted, hasDot := strings.Cut(p.word("-."), ".")
	p.header = setting{section: section, subsection: dotted}
	if section == "" || hasDot && dotted == "" {
		return false
	}
	if p.take("]") {
		return true
	}
	if hasDot || !p.take(" ") && !p.take("\t") {
		return false
	}
	if p.rest = strings.TrimLeft(p.rest, " \t"); !p.take(`"`) {
		return false
	}
	var subsection []byte
	for !p.take(`"`) {
		if p.take(`\`); p.rest[0] == '\n' {
			return false
		}
		subsection, p.rest = append(subsection, p.rest[0]), p.rest[1:]
	}
	p.header.subsection = string(subsection)
	return len(subsection) > 0 && p.take("]")
}

func (p *parser) setting() bool {
	s := p.header
	if s.key = p.word("-"); s.section == "" || s.key == "" || s.key[0] < 'a' {
		return false
	}
	p.rest = strings.TrimLeft(p.rest, " \t")
	ok := p.take("\n")
	if ok {
		s.value = "true"
	} else if p.take("=") {
		s.value, ok = p.value()
	}
	p.settings = append(p.settings, s)
	return ok
}

func (p *parser) value() (string, bool) {
	var value, spaces []byte
	for quoted := false; p.rest != ""; {
		char := p.rest[0]
		p.rest = p.rest[1:]
		switch {
		case char == '\n':
			return string(value), !quoted
		case !quoted && (char == '#' || char == ';'):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
			return string(value), true
		case !quoted && (char == ' ' || char == '\t'):
			if len(value) > 0 {
				spaces = append(spaces, char)
			}
			continue
		}
		value, spaces = append(value, spaces...), nil
		switch {
		case char == '"':
			quoted = !quoted
		case char != '\\':
			value = append(value, char)
		case p.take("\n"):
		default:
			i := strings.IndexByte(`ntb"\`, p.rest[0])
			if i < 0 {
				return "", false
			}
			value, p.rest = append(value, "\n\t\b\"\\"[i]), p.rest[1:]
		}
	}
	return "", false
}
