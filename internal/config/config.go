// Package config reads icetender.yaml into a checked policy.Config, and writes its JSON Schema and a starter file.
package config

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// Load reads and checks a file against the registered types, and returns any warnings, one line each.
// The error for a wrong file is a Faults.
func Load(path string, specs []policy.Spec) (*policy.Config, []string, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(path, data, specs)
}

// readFile reads at most one byte more than MaxSize, which is enough to show that a file is too large.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Parse is Load for bytes. The path names them in messages, and relative paths start from its folder.
func Parse(path string, data []byte, specs []policy.Spec) (*policy.Config, []string, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, nil, fmt.Errorf("finding the configuration's folder: %w", err)
	}
	r := &report{file: path}
	l := &loader{specs: specs, dir: dir, policyKeys: keysOf(policyFields), config: &policy.Config{Catalogs: map[string]policy.Catalog{}}}
	if root := readDocument(data, r); root != nil {
		l.readTop(value{node: root, report: r, keyLine: root.line})
	}
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	return l.config, byLine(r.warnings).lines(), nil
}

type loader struct {
	specs  []policy.Spec
	dir    string
	config *policy.Config
	// policyKeys let an option's reader notice a policy's key that is indented too far.
	policyKeys []string
	// These names are in the file's order, and include those whose definitions have faults.
	catalogs, profiles, groups []string
	// sources are where each of config.Policies is in the file.
	sources []value
}

// topFields are in the order in which they refer to each other.
var topFields = []field[policy.Config]{
	{key: "version", doc: "The version of this file's format.", schema: object{"enum": []any{1, "1"}}, optional: true,
		read: func(_ *loader, _ *policy.Config, v value) {
			if n, err := policy.ParseCount(strings.TrimSpace(v.text)); err != nil || n != 1 {
				v.fault("expected 1, the only version that this icetender reads")
			}
		}},
	{key: "auth", doc: "Profiles of credentials, by name. Credentials are allowed nowhere else in the file.", optional: true, read: (*loader).readProfiles},
	{key: "catalogs", doc: "Catalogs, by name. A catalog's name is the first part of its tables' names.", read: (*loader).readCatalogs},
	{key: "groups", doc: "Resource groups, by name: limits that policies share.", optional: true, read: (*loader).readGroups},
	{key: "policies", doc: "The maintenance that tables get, and when. For each type, the policy nearest to a table wins.", optional: true, read: (*loader).readPolicies},
}

func (l *loader) readTop(top value) {
	if top.kind != mapping {
		top.fault("expected the keys catalogs and policies; `icetender init` writes a file to start from")
		return
	}
	// A key that is there only to hold an anchor is left alone.
	unknown := slices.DeleteFunc(readFields(l, topFields, l.config, top.members()), func(m value) bool {
		return strings.HasPrefix(m.key, "x-") || holdsAnchors(m.node)
	})
	for _, m := range unknown {
		m.unknown(keysOf(topFields))
	}
	top.require("catalogs", "at least one, such as lake: {type: glue}", unknown)
	if len(top.faults) > 0 {
		return
	}
	if len(l.config.Policies) == 0 {
		top.at("policies").warn("there are no policies, so no table is maintained")
	}
	l.checkOverlaps()
	if size := publishedSize(l.config); size > policy.MaxPublishedBytes {
		top.faultAt(0, "", "compressed, the configuration is %s, past the limit of %s that can be published; attach policies to namespaces or globs",
			units.FormatSize(int64(size)), units.FormatSize(policy.MaxPublishedBytes))
	}
}

func holdsAnchors(n *node) bool {
	return n.aliased || len(n.pairs) > 0 && !slices.ContainsFunc(n.pairs, func(p pair) bool { return !p.value.aliased })
}

func publishedSize(c *policy.Config) int {
	text, _ := json.Marshal(c) // a Config always encodes
	if len(text) <= policy.MaxPublishedBytes {
		return len(text)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(text) // a Buffer takes every write
	_ = w.Close()
	return packed.Len()
}
