package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// A document is a settings file that is edited in place, so that its comments,
// order and layout stay as their owner left them.
type document struct {
	root                  hujson.Value
	mark, indent, newline string
}

func parseDocument(content []byte) (*document, error) {
	doc := &document{indent: "  ", newline: "\n"}
	if rest, ok := bytes.CutPrefix(content, []byte("\uFEFF")); ok {
		doc.mark, content = "\uFEFF", rest
	}
	if bytes.Contains(content, []byte("\r\n")) {
		doc.newline = "\r\n"
	}
	if len(bytes.TrimSpace(content)) == 0 {
		content = []byte("{}\n")
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8 text")
	}
	var err error
	if doc.root, err = hujson.Parse(content); err != nil {
		return nil, err
	}
	top, ok := doc.root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("the settings are not a JSON object")
	}
	if len(top.Members) > 0 {
		before := top.Members[0].Name.BeforeExtra
		if i := bytes.LastIndexByte(before, '\n'); i >= 0 && len(bytes.TrimSpace(before[i:])) == 0 {
			doc.indent = string(before[i+1:])
		}
	}
	return doc, nil
}

func (d *document) bytes() []byte { return append([]byte(d.mark), d.root.Pack()...) }

func (d *document) lineAt(depth int) hujson.Extra {
	return hujson.Extra(d.newline + strings.Repeat(d.indent, depth))
}

func (d *document) encode(value any, depth int) hujson.Value {
	encoded, _ := json.MarshalIndent(value, strings.Repeat(d.indent, depth), d.indent) // strings and numbers
	parsed, _ := hujson.Parse(bytes.ReplaceAll(encoded, []byte("\n"), []byte(d.newline)))
	return parsed
}

func (d *document) addMember(parent *hujson.Value, depth int, name string, value any) {
	o := parent.Value.(*hujson.Object)
	member := hujson.ObjectMember{Name: hujson.Value{BeforeExtra: d.lineAt(depth), Value: hujson.String(name)}, Value: d.encode(value, depth)}
	member.Value.BeforeExtra = hujson.Extra(" ")
	if len(o.Members) == 0 && len(o.AfterExtra) == 0 {
		o.AfterExtra = d.lineAt(depth - 1)
	}
	o.Members = append(o.Members, member)
}

func (d *document) register(events []string, hook entry) error {
	if d.root.Find("/hooks") == nil {
		d.addMember(&d.root, 1, "hooks", struct{}{})
	}
	hooks := d.root.Find("/hooks")
	if hooks.Value.Kind() != '{' {
		return errors.New(`"hooks" is not an object`)
	}
	for _, event := range events {
		if hooks.Find("/"+event) == nil {
			d.addMember(hooks, 2, event, []entry{})
		}
		list, ok := hooks.Find("/" + event).Value.(*hujson.Array)
		if !ok {
			return fmt.Errorf("hooks.%s is not a list", event)
		}
		if slices.ContainsFunc(list.Elements, func(v hujson.Value) bool { return reflect.DeepEqual(decodeEntry(v), hook) }) {
			continue
		}
		removeOurs(list)
		if len(list.Elements) == 0 && len(list.AfterExtra) == 0 {
			list.AfterExtra = d.lineAt(2)
		}
		element := d.encode(hook, 3)
		element.BeforeExtra = d.lineAt(3)
		list.Elements = append(list.Elements, element)
	}
	return nil
}

// unregister also removes the lists and objects that it leaves empty.
func (d *document) unregister() {
	found := d.root.Find("/hooks")
	if found == nil {
		return
	}
	hooks, ok := found.Value.(*hujson.Object)
	if !ok || len(hooks.Members) == 0 {
		return
	}
	hooks.Members = slices.DeleteFunc(hooks.Members, func(m hujson.ObjectMember) bool {
		list, ok := m.Value.Value.(*hujson.Array)
		return ok && removeOurs(list)
	})
	if len(hooks.Members) == 0 && len(bytes.TrimSpace(hooks.AfterExtra)) == 0 {
		top := d.root.Value.(*hujson.Object)
		top.Members = slices.DeleteFunc(top.Members, func(m hujson.ObjectMember) bool {
			o, _ := m.Value.Value.(*hujson.Object)
			return o == hooks
		})
	}
}

// removeOurs reports whether that left nothing in a list, not even a comment.
func removeOurs(list *hujson.Array) (emptied bool) {
	before := len(list.Elements)
	list.Elements = slices.DeleteFunc(list.Elements, func(v hujson.Value) bool {
		if group := v.Find("/hooks"); group != nil {
			inner, ok := group.Value.(*hujson.Array)
			return ok && removeOurs(inner)
		}
		return decodeEntry(v).isOurs()
	})
	return before > 0 && len(list.Elements) == 0 && len(bytes.TrimSpace(list.AfterExtra)) == 0
}

// decodeEntry returns what it can of v: other tools' entries may be anything.
func decodeEntry(v hujson.Value) entry {
	v = v.Clone()
	v.Standardize()
	var e entry
	_ = json.Unmarshal(v.Pack(), &e)
	return e
}
