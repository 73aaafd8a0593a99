package record

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// InertJSON returns a compact JSON document with every character escaped that
// a terminal or a page could act on. It returns doc itself when there is none.
// encoding/json copies the result unchanged, which keeps an event's Data, and
// so its hash, the same after a trip through JSON.
func InertJSON(doc []byte) []byte {
	var out []byte
	copied := 0
	for i := 0; i < len(doc); {
		if c := doc[i]; c < 0x7f && c != '<' && c != '>' && c != '&' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(doc[i:])
		if size == 1 || !unicode.IsGraphic(r) || unicode.Is(unicode.Variation_Selector, r) {
			out = append(out, doc[copied:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			copied = i + size
		}
		i += size
	}
	if out == nil {
		return doc
	}
	return append(out, doc[copied:]...)
}
