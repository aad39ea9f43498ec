package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"

	"github.com/duestream/duestream/common/service/input/settings"
	"github.com/duestream/duestream/common/service/input/units"
)

// A decoder fills in a File from the syntax tree. It reads every value as the text that was written,
// so 010 and no stay what they are, and expands variables only then, so they cannot add to the tree.
type decoder struct {
	file    *File
	anchors map[string]ast.Node
	visits  int
}

// maxVisits stops aliases that refer to themselves, or multiply without end.
const maxVisits = 5_000_000

// resolve looks through anchors, aliases and tags.
func (d *decoder) resolve(node ast.Node, path string) (ast.Node, error) {
	for {
		if d.visits++; d.visits > maxVisits {
			return nil, d.file.At(path, errors.New("its aliases go round in a circle, or expand too far"))
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			d.anchors[n.Name.GetToken().Value], node = n.Value, n.Value
		case *ast.TagNode:
			node = n.Value
		case *ast.AliasNode:
			if node = d.anchors[n.Value.GetToken().Value]; node == nil {
				return nil, d.file.At(path, errors.New("it refers to no anchor: quote a value that starts with *"))
			}
		default:
			return node, nil
		}
	}
}

type entry struct {
	key, path string
	value     ast.Node
}

// maxMerges is how deep << may be nested.
const maxMerges = 16

// entries lists a mapping's own keys, and then those that it merges in with <<.
func (d *decoder) entries(node ast.Node, path string, merges int) ([]entry, error) {
	node, err := d.resolve(node, path)
	if _, empty := node.(*ast.NullNode); err != nil || empty {
		return nil, err
	}
	mapping, ok := node.(ast.MapNode)
	if !ok || merges > maxMerges {
		return nil, d.file.At(path, errors.New("it must be keys and values, as in name: value"))
	}
	var own, merged []entry
	for pairs := mapping.MapRange(); pairs.Next(); {
		if pairs.Key().IsMergeKey() {
			if merged, err = d.entries(pairs.Value(), path, merges+1); err != nil {
				return nil, err
			}
			continue
		}
		key := pairs.Key().GetToken()
		e := entry{key: key.Value, path: strings.TrimPrefix(path+"."+key.Value, "."), value: pairs.Value()}
		d.file.lines[e.path], own = key.Position.Line, append(own, e)
	}
	for _, e := range merged {
		if !slices.ContainsFunc(own, func(other entry) bool { return other.key == e.key }) {
			own = append(own, e)
		}
	}
	return own, nil
}

var variable = regexp.MustCompile(`\$?\$\{[A-Za-z_]\w*\}`)

// text returns a single value, or false if it needs a variable that is not set.
func (d *decoder) text(node ast.Node, path string) (text string, known bool, err error) {
	if node, err = d.resolve(node, path); err != nil {
		return "", false, err
	}
	switch n := node.(type) {
	case *ast.NullNode:
		return "", false, d.file.At(path, errors.New(`it has no value: write "" for none, and quote a value that starts with #`))
	case *ast.LiteralNode:
		text = n.Value.Value
	case ast.ScalarNode:
		text = n.GetToken().Value
	default:
		return "", false, d.file.At(path, errors.New("it must be a single value: quote one that starts with { or ["))
	}
	text = variable.ReplaceAllStringFunc(text, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		name := reference[2 : len(reference)-1]
		value, set := os.LookupEnv(name)
		if !set {
			d.file.unset[path] = d.file.At(path, fmt.Errorf("the variable %s is not set; to keep the text as it is, write $%s", name, reference))
		}
		return value
	})
	return text, d.file.unset[path] == nil, nil
}

// texts reads a list, or one value as a list of one.
func (d *decoder) texts(node ast.Node, path string) (texts []string, known bool, err error) {
	if node, err = d.resolve(node, path); err != nil {
		return nil, false, err
	}
	items := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		items = list.Values
	}
	texts = make([]string, len(items))
	for i, item := range items {
		if texts[i], _, err = d.text(item, path); err != nil {
			return nil, false, err
		}
	}
	return texts, d.file.unset[path] == nil, nil
}

func (d *decoder) decode(node ast.Node, path string, target reflect.Value) (err error) {
	switch value := target.Addr().Interface().(type) {
	case *settings.Edits:
		return d.decodeQueue(node, path, value)
	case *[]string:
		*value, _, err = d.texts(node, path)
		return err
	case *string:
		*value, _, err = d.text(node, path)
		return err
	case *bool:
		return decodeValue(d, node, path, value, units.ParseBool)
	case *int:
		return decodeValue(d, node, path, value, units.ParsePositive)
	case *Count:
		return decodeValue(d, node, path, (*int)(value), units.ParseCount)
	case *time.Duration:
		return decodeValue(d, node, path, value, units.ParsePositiveDuration)
	case *Limit:
		return decodeValue(d, node, path, value, ParseLimit)
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		return d.decode(node, path, target.Elem())
	}
	entries, err := d.entries(node, path, 0)
	if err != nil {
		return err
	}
	if target.Kind() == reflect.Map {
		return d.decodeMap(entries, target)
	}
	return d.decodeStruct(entries, target)
}

func decodeValue[T any](d *decoder, node ast.Node, path string, target *T, parse func(string) (T, error)) error {
	text, known, err := d.text(node, path)
	if known {
		*target, err = parse(text)
		return d.file.At(path, err)
	}
	return err
}

func (d *decoder) decodeMap(entries []entry, target reflect.Value) error {
	target.Set(reflect.MakeMap(target.Type()))
	for _, e := range entries {
		value := reflect.New(target.Type().Elem()).Elem()
		if err := d.decode(e.value, e.path, value); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(e.key), value)
	}
	return nil
}

func (d *decoder) decodeStruct(entries []entry, target reflect.Value) error {
	fields := slices.DeleteFunc(reflect.VisibleFields(target.Type()), func(field reflect.StructField) bool { return field.Tag.Get("yaml") == "" })
	for _, e := range entries {
		field, err := lookUp(e.key, fields, func(field reflect.StructField) string { return field.Tag.Get("yaml") })
		if err != nil {
			return d.file.At(e.path, err)
		}
		if err := d.decode(e.value, e.path, target.FieldByIndex(field.Index)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeQueue(node ast.Node, path string, queue *settings.Edits) error {
	entries, err := d.entries(node, path, 0)
	if err != nil {
		return err
	}
	for _, e := range entries {
		setting, err := lookUp(e.key, settings.All, func(s settings.Setting) string { return s.Key })
		if err != nil {
			return d.file.At(e.path, err)
		}
		values, known, err := d.texts(e.value, e.path)
		switch {
		case err != nil:
			return err
		case !setting.List && len(values) != 1:
			return d.file.At(e.path, errors.New("it must be a single value"))
		case known:
			edit, err := setting.Parse(values)
			if *queue = append(*queue, edit); err != nil {
				return d.file.At(e.path, err)
			}
		}
	}
	return nil
}

// lookUp finds the choice with a name, or says which name is nearest.
func lookUp[T any](key string, choices []T, nameOf func(T) string) (T, error) {
	if i := slices.IndexFunc(choices, func(choice T) bool { return nameOf(choice) == key }); i >= 0 {
		return choices[i], nil
	}
	distance := func(choice T) int { return levenshtein.ComputeDistance(strings.ToLower(key), nameOf(choice)) }
	nearest := slices.MinFunc(choices, func(a, b T) int { return distance(a) - distance(b) })
	return nearest, fmt.Errorf("there is no such key: the nearest is %s", nameOf(nearest))
}
