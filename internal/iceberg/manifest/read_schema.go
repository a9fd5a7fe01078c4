package manifest

import (
	"encoding/json"
	"fmt"
	"sync"
)

type avroKind int8

const (
	avroNull avroKind = iota
	avroBool
	avroLong // also int and enum, which are encoded alike
	avroFloat
	avroDouble
	avroBytes // also string
	avroFixed
	avroRecord
	avroArray
	avroMap
	avroUnion
)

var primitives = map[string]avroKind{
	"null": avroNull, "boolean": avroBool, "int": avroLong, "long": avroLong, "enum": avroLong,
	"float": avroFloat, "double": avroDouble, "bytes": avroBytes, "string": avroBytes,
	"fixed": avroFixed, "record": avroRecord, "array": avroArray, "map": avroMap,
}

// node is a compiled Avro type.
type node struct {
	kind     avroKind
	size     int
	logical  string
	fields   []field
	items    *node
	branches []*node
}

type field struct {
	id int
	*node
}

// compiled holds the schemas seen lately, by their text.
var compiled = struct {
	sync.Mutex
	byText map[string]*node
}{byText: map[string]*node{}}

const maxCompiled = 256

func compile(text []byte) (*node, error) {
	compiled.Lock()
	defer compiled.Unlock()
	if n, ok := compiled.byText[string(text)]; ok {
		return n, nil
	}
	var tree any
	if err := json.Unmarshal(text, &tree); err != nil {
		return nil, fmt.Errorf("its Avro schema is not JSON: %w", err)
	}
	n, err := compileType(tree, map[string]*node{})
	if err != nil {
		return nil, err
	}
	if len(compiled.byText) >= maxCompiled {
		clear(compiled.byText)
	}
	compiled.byText[string(text)] = n
	return n, nil
}

// compileType names a type only once it is whole, so a recursive one is an error.
func compileType(tree any, named map[string]*node) (*node, error) {
	switch tree := tree.(type) {
	case string:
		if n, ok := named[tree]; ok {
			return n, nil
		}
		return compileObject(map[string]any{"type": tree}, named)
	case map[string]any:
		return compileObject(tree, named)
	case []any:
		union := &node{kind: avroUnion}
		for _, branch := range tree {
			n, err := compileType(branch, named)
			if err != nil {
				return nil, err
			}
			union.branches = append(union.branches, n)
		}
		return union, nil
	}
	return nil, fmt.Errorf("%v is not an Avro type", tree)
}

func compileObject(object map[string]any, named map[string]*node) (_ *node, err error) {
	word, isWord := object["type"].(string)
	// An object with a name defines a type, even after iceberg-go has named another one "fixed".
	if !isWord || named[word] != nil && object["name"] == nil {
		return compileType(object["type"], named)
	}
	kind, ok := primitives[word]
	if !ok {
		return nil, fmt.Errorf("%q is not an Avro type", word)
	}
	n := &node{kind: kind}
	n.logical, _ = object["logicalType"].(string)
	switch kind {
	case avroFixed:
		size, _ := object["size"].(float64)
		n.size = int(size)
	case avroArray:
		n.items, err = compileType(object["items"], named)
	case avroMap:
		n.items, err = compileType(object["values"], named)
	case avroRecord:
		n.fields, err = compileFields(object["fields"], named)
	}
	if name, ok := object["name"].(string); ok {
		named[name] = n
		if space, ok := object["namespace"].(string); ok {
			named[space+"."+name] = n
		}
	}
	return n, err
}

func compileFields(tree any, named map[string]*node) ([]field, error) {
	list, _ := tree.([]any)
	fields := make([]field, len(list))
	for i, item := range list {
		object, _ := item.(map[string]any)
		n, err := compileType(object["type"], named)
		if err != nil {
			return nil, err
		}
		fields[i] = field{id: noID, node: n}
		if id, ok := object["field-id"].(float64); ok {
			fields[i].id = int(id)
		}
	}
	return fields, nil
}

// The field ids that Iceberg's specification gives to manifest entries and manifest lists.
const (
	noID             = -1
	idStatus         = 0
	idSnapshot       = 1
	idFile           = 2
	idSequence       = 3
	idFileSequence   = 4
	idPath           = 100
	idFormat         = 101
	idPartition      = 102
	idRecords        = 103
	idSize           = 104
	idColumnSizes    = 108
	idValueCounts    = 109
	idNullCounts     = 110
	idLower          = 125
	idUpper          = 128
	idKeyMetadata    = 131
	idSplitOffsets   = 132
	idContent        = 134
	idEqualityIDs    = 135
	idNaNCounts      = 137
	idSortOrder      = 140
	idFirstRowID     = 142
	idReferencedFile = 143
	idContentOffset  = 144
	idContentSize    = 145

	idListPath          = 500
	idListLength        = 501
	idListSpec          = 502
	idListSnapshot      = 503
	idListAddedFiles    = 504
	idListExistingFiles = 505
	idListDeletedFiles  = 506
	idListPartitions    = 507
	idListContainsNull  = 509
	idListLower         = 510
	idListUpper         = 511
	idListAddedRows     = 512
	idListExistingRows  = 513
	idListDeletedRows   = 514
	idListSequence      = 515
	idListMinSequence   = 516
	idListKind          = 517
	idListContainsNaN   = 518
	idListKeyMetadata   = 519
	idListFirstRowID    = 520
)
