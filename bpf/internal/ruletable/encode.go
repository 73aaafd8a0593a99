package ruletable

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

var errTooLarge = fmt.Errorf("the plan's deny, protect and tools entries have more than BPF LSM's %d distinct components, or too many exceptions\n"+
	"hint: replace lists of files with patterns or directories", maxNodes)

// encode lays out the header, the nodes, their edges and marks, and the text.
func (t *tree) encode(anyTool bool) ([]byte, error) {
	recordsAt := headerSize + nodeSize*len(t.nodes)
	textAt := recordsAt
	for _, n := range t.nodes {
		if n.markCount() > math.MaxUint16 {
			return nil, errTooLarge
		}
		textAt += edgeSize*len(n.edges) + markSize*n.markCount()
	}
	if len(t.nodes) > maxNodes {
		return nil, errTooLarge
	}

	order := binary.NativeEndian
	table := make([]byte, 0, textAt+8*len(t.nodes))
	table = order.AppendUint32(table, 0) // the loader's
	table = order.AppendUint32(table, uint32(flag(anyTool, 1)))
	records := make([]byte, 0, textAt-recordsAt)
	var text []byte
	for _, n := range t.nodes {
		table = order.AppendUint32(table, uint32(recordsAt+len(records)))
		for _, e := range n.edges {
			if len(e.text) > maxName {
				return nil, fmt.Errorf("the name %.40q… is longer than %d bytes\nhint: shorten it in the policy", e.text, maxName)
			}
			records = order.AppendUint32(records, uint32(textAt+len(text)))
			records = order.AppendUint16(records, uint16(e.to))
			shortest, longest := e.lengths()
			records = append(records, byte(len(e.text)), e.flags, shortest, longest,
				e.fixed(e.text[0]), e.fixed(e.text[len(e.text)-1]))
			text = append(text, e.text...)
		}
		table = order.AppendUint32(table, uint32(recordsAt+len(records)))
		for _, m := range n.marks {
			for i, except := range m.excepts {
				records = order.AppendUint16(records, uint16(except))
				records = append(records, byte(m.class), flag(i == len(m.excepts)-1, 1))
			}
		}
		table = order.AppendUint16(table, uint16(len(n.edges)))
		table = order.AppendUint16(table, uint16(n.markCount()))
		table = order.AppendUint16(table, uint16(n.deep))
		table = append(table, byte(n.class), flag(n.sticky, nodeSticky)|flag(n.hollow(), nodeHollow))
	}
	table = append(append(table, records...), text...)
	if len(table) > MaxSize {
		return nil, errTooLarge
	}
	return table, nil
}

func (n *node) markCount() (count int) {
	for _, m := range n.marks {
		count += len(m.excepts)
	}
	return count
}

// hollow reports whether reaching the node matters only for its **. Leaving it
// out of the reached set makes a/ and a/b/ equal under a/**/x.
func (n *node) hollow() bool {
	return len(n.edges) == 0 && n.class == 0 && len(n.marks) == 0 && !n.exception
}

// lengths bounds the length of a name that matches.
func (l label) lengths() (shortest, longest byte) {
	if stars := strings.Count(l.text, "*"); stars > 0 && l.flags&edgeWild != 0 {
		return byte(len(l.text) - stars), maxName
	}
	return byte(len(l.text)), byte(len(l.text))
}

// fixed returns what a name must have where the label has c, or 0 for anything.
func (l label) fixed(c byte) byte {
	if l.flags&edgeWild != 0 && (c == '*' || c == '?') {
		return 0
	}
	return lowerByte(c)
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}
