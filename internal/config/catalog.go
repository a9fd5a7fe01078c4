package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// jdbc is what Iceberg's Java library calls a SQL catalog.
const jdbc = "jdbc"

func kindSpellings() []string { return append(policy.KindNames(), jdbc) }

var catalogFields = []field[policy.Catalog]{
	{key: "type", doc: "The kind of catalog. If it is left out, it is inferred from uri.", schema: object{"enum": kindSpellings()},
		read: func(_ *loader, c *policy.Catalog, v value) {
			c.Kind = v.oneOf(kindSpellings()...)
			if c.Kind == jdbc {
				c.Kind = policy.SQL
			}
		}},
	{key: "auth", doc: "The auth profile that holds the catalog's credentials.", schema: object{"type": "string"}, optional: true,
		read: func(l *loader, c *policy.Catalog, v value) { c.Auth = v.reference("auth", l.profiles) }},
	{key: "poll", doc: "How often to look for commits, for a catalog that sends no events.", schema: durationSchema, optional: true,
		read: func(_ *loader, c *policy.Catalog, v value) {
			var ok bool
			if c.Poll, ok = v.duration(); ok && c.Poll < time.Second {
				v.fault("expected 1s or more; to stop polling, remove the key")
			}
		}},
	{key: "unrelated", doc: "Tables and namespaces that icetender cannot examine, and that share no file with a maintained table.",
		schema: listSchema(0), optional: true, read: (*loader).unrelated},
}

func (l *loader) readCatalogs(c *policy.Config, v value) {
	if v.kind == null || v.kind == mapping && len(v.pairs) == 0 {
		v.fault("expected at least one catalog, indented under this key, such as lake: {type: glue}")
	}
	members := v.members()
	for _, m := range members {
		l.catalogs = append(l.catalogs, m.key)
	}
	for _, m := range members {
		if !catalogNameForm.MatchString(m.key) {
			m.fault("expected a catalog name of letters, digits, dashes and underscores; a SQL catalog's own name can be given as name")
		}
		if m.kind != mapping {
			m.fault("expected the catalog's properties under its name, such as type: glue")
			continue
		}
		c.Catalogs[m.key] = l.readCatalog(m)
	}
}

func (l *loader) readCatalog(v value) policy.Catalog {
	c := policy.Catalog{Name: v.key, Properties: map[string]string{}}
	before := len(v.faults)
	for _, m := range readFields(l, catalogFields, &c, v.properties()) {
		switch {
		case policy.CredentialShaped(m.key) || strings.HasPrefix(m.key, "auth."):
			m.fault("this looks like a credential, and %s; move it there, and name the profile here with auth", onlyInAuth)
		case policy.HoldsPassword(m.text):
			m.fault("this holds a password or a token, and %s; take it out, and put either a password or the whole %s in the profile", onlyInAuth, m.key)
		default:
			if text, ok := m.property(slices.Concat(keysOf(catalogFields), settingKeys())); ok {
				c.Properties[m.key] = text
			}
		}
	}
	if len(v.faults) > before {
		return c
	}
	uri := cmp.Or(l.config.Auth[c.Auth]["uri"], c.Properties["uri"])
	c.Kind = cmp.Or(c.Kind, policy.KindOfURI(uri).Name)
	expected := c.Traits().URIForm
	switch {
	case c.Kind == "":
		v.fault("type is missing; expected one of %s", some(policy.KindNames()))
	case !c.Traits().NeedsURI():
	case uri == "":
		v.fault("uri is missing; expected %s", expected)
	case policy.KindOfURI(uri).Name != c.Kind && !strings.HasPrefix(uri, "${"):
		v.at("uri").fault("expected %s", expected)
	}
	for i, written := range c.Unrelated {
		if c.Traits().LowerCase {
			c.Unrelated[i] = c.Name + strings.ToLower(written[len(c.Name):])
		}
	}
	l.anchorPaths(c.Properties, c.Traits())
	return c
}

// property reads a catalog's or a profile's property. PyIceberg has more keys than icetender uses, so an unknown key is
// only a warning, unless it looks like a typo of a known one.
func (v value) property(known []string) (string, bool) {
	if !slices.Contains(known, v.key) && !keyFamily.MatchString(v.key) && !slices.Contains(otherKeys, v.key) {
		if best, distance := nearest(v.key, known); distance <= 1 || distance == 2 && len(v.key) > 3 {
			v.fault("unknown property; did you mean %q?", best)
			return "", false
		}
		v.warn("icetender does not use this property%s", v.suggest(v.key, known))
	}
	text, ok := v.scalar()
	if ok && strings.Contains(policy.Reference.ReplaceAllString(text, ""), "${") {
		v.fault("expected a reference to be written ${env:NAME} or ${secretsmanager:ID}")
		return "", false
	}
	return text, ok
}

func (l *loader) readProfiles(c *policy.Config, v value) {
	c.Auth = map[string]policy.Auth{}
	for _, m := range v.members() {
		m.checkName(m.key)
		profile := policy.Auth{}
		for _, p := range m.properties() {
			if slices.Contains(keysOf(catalogFields), p.key) {
				p.fault("this key belongs to a catalog; a profile holds credentials, such as credential, token or password")
			} else if text, ok := p.property(slices.Concat(settingKeys(), credentialKeys())); ok {
				profile[p.key] = text
			}
		}
		l.anchorPaths(profile, policy.KindOfURI(profile["uri"]))
		c.Auth[m.key], l.profiles = profile, append(l.profiles, m.key)
	}
}

// placeKeys say which catalog is meant, and where its files are.
var placeKeys = []string{"uri", "warehouse", "name", "prefix", "glue.id", "glue.endpoint", "glue.region", "client.region", "s3.endpoint",
	"gcs.service.host", "adls.account-name", "adls.account-host", "adls.blob-storage-authority"}

// checkRedirect refuses a policy's own profile if it would point the policy at a different catalog from the one that it
// is attached to.
func (l *loader) checkRedirect(p policy.Policy, v value) {
	if p.Auth == "" {
		return
	}
	for _, written := range p.Attach {
		pattern, _ := name.ParsePattern(written) // it parsed when it was read
		c := l.config.Catalogs[pattern.Catalog()]
		for _, key := range placeKeys {
			if cmp.Or(l.config.Auth[p.Auth][key], c.Properties[key]) != cmp.Or(l.config.Auth[c.Auth][key], c.Properties[key]) {
				v.fault("this profile would change the %s of catalog %s, and a policy cannot redirect its catalog", key, c.Name)
				return
			}
		}
	}
}

// anchorPaths makes relative paths start from the configuration's folder, so that they mean the same from anywhere.
func (l *loader) anchorPaths(properties map[string]string, kind policy.CatalogKind) {
	for key, text := range properties {
		switch scheme, rest, hasScheme := strings.Cut(text, ":"); {
		case policy.LocalFileKey(key):
			properties[key] = l.anchor(text)
		case key == "uri" && strings.HasPrefix(scheme, "sqlite") && strings.HasPrefix(rest, "///") && rest != "///:memory:":
			file, query, hasQuery := strings.Cut(rest[3:], "?")
			if properties[key] = scheme + ":///" + l.anchor(file); hasQuery {
				properties[key] += "?" + query
			}
		case key == "uri" && strings.HasPrefix(text, "jdbc:sqlite:"):
			properties[key] = "sqlite:///" + l.anchor(strings.TrimPrefix(text, "jdbc:sqlite:"))
		case key != "warehouse" || !kind.Database:
		case !hasScheme && !filepath.IsAbs(text):
			properties[key] = "file://" + l.anchor(text)
		case scheme == "file" && !strings.HasPrefix(rest, "//localhost/"):
			if path := strings.TrimPrefix(rest, "//"); !filepath.IsAbs(path) {
				properties[key] = "file://" + l.anchor(path)
			}
		}
	}
}

func (l *loader) anchor(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if filepath.IsAbs(path) || strings.HasPrefix(path, "${") {
		return path
	}
	return filepath.Join(l.dir, path)
}
