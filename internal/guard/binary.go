package guard

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// headLength is how much of a file shows whether it is in a binary format.
const headLength = 8 << 10

var signatures = [...]string{
	"\x7fELF", "!<arch>\n", "\x00asm", "MZ", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "BC\xc0\xde",
	"\x89PNG", "\xff\xd8\xff", "GIF8", "RIFF", "II*\x00", "MM\x00*", "OggS", "fLaC", "ID3", "\x1a\x45\xdf\xa3",
	"PK\x03\x04", "\x1f\x8b", "BZh", "\x04\x22\x4d\x18", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "\x78\x01", "\x78\x9c",
	"wOFF", "wOF2", "OTTO", "\x00\x01\x00\x00", "\xde\x12\x04\x95", "\x95\x04\x12\xde",
	"SQLite format 3\x00", "PACK\x00", "DIRC\x00", "\xfftOc", "%PDF-", "GGUF", "\x93NUMPY",
}

// isBinaryFormat reports whether a file starts as a known binary format does
// and goes on like one. A signature in front of text is not enough.
func isBinaryFormat(content []byte) bool {
	head := content[:min(len(content), headLength)]
	for _, signature := range signatures {
		if bytes.HasPrefix(head, []byte(signature)) {
			return isMostlyNoise(head)
		}
	}
	return false
}

// isMostlyNoise reports whether more of content is not text than a few planted
// bytes, or accents in an old encoding, would explain.
func isMostlyNoise(content []byte) bool {
	noise := countNoise(content)
	return noise >= 4 && noise*8 > len(content)
}

func countNoise(content []byte) int {
	noise := 0
	for len(content) > 0 {
		c, size := content[0], 1
		if c >= utf8.RuneSelf {
			if _, size = utf8.DecodeRune(content); size == 1 {
				noise++
			}
		} else if c < ' ' && (c < '\t' || c > '\r') && c != '\x1b' {
			noise++
		}
		content = content[size:]
	}
	return noise
}

// liesInText reports whether a match in a noisy file is part of a readable
// passage, which chance does not produce. So padding a text hides nothing.
func liesInText(content []byte, m match) bool {
	const passage = 24
	readable := func(from, to int) bool {
		if from < 0 || to > len(content) {
			return false
		}
		for from > 0 && from < m.start && !utf8.RuneStart(content[from]) {
			from++
		}
		for to < len(content) && to > m.end && !utf8.RuneStart(content[to]) {
			to--
		}
		return countNoise(content[from:to]) == 0
	}
	return m.end-m.start >= passage || readable(m.end-passage, m.end) || readable(m.start, m.start+passage)
}

// fromUTF16 returns content as UTF-8 if it has a UTF-16 byte-order mark.
func fromUTF16(content []byte) (text []byte, ok bool) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(content, []byte{0xFF, 0xFE}):
		order = binary.LittleEndian
	case bytes.HasPrefix(content, []byte{0xFE, 0xFF}):
		order = binary.BigEndian
	default:
		return nil, false
	}
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return []byte(string(utf16.Decode(units))), true
}
