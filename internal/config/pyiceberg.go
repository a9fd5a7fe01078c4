package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"icetender/internal/model/policy"
)

// FindPyIceberg is the .pyiceberg.yaml that PyIceberg would read, or "" if there is none.
func FindPyIceberg() string {
	home, _ := os.UserHomeDir() // with no home there is one place fewer to look
	for _, dir := range []string{os.Getenv("PYICEBERG_HOME"), home, "."} {
		path := filepath.Join(dir, ".pyiceberg.yaml")
		if _, err := os.Stat(path); dir != "" && err == nil {
			return path
		}
	}
	return ""
}

// StarterFrom is a first configuration for the catalogs in a .pyiceberg.yaml, with notes on what is left to do.
// No credential is copied: each becomes a reference to an environment variable.
func StarterFrom(path string) (text []byte, notes []string, err error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("reading PyIceberg's configuration: %w", err)
	}
	r := &report{file: path}
	root := readDocument(data, r)
	if root == nil {
		return nil, nil, r.err()
	}
	var c conversion
	for _, entry := range (value{node: root, report: r}).at("catalog").members() {
		c.addCatalog(entry)
	}
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	if len(c.names) == 0 {
		problem := path + ": found no Glue, REST, Hive or SQL catalog under the key catalog"
		return nil, nil, errors.New(strings.Join(append([]string{problem}, c.notes...), "\n"))
	}
	sections := "catalogs:\n" + c.catalogs.String()
	if c.profiles.Len() > 0 {
		sections += "\n# Set these variables, or write ${secretsmanager:ID} in their place.\nauth:\n" + c.profiles.String()
	}
	return starter(sections, c.names), c.notes, nil
}

type conversion struct {
	catalogs, profiles      strings.Builder
	names, variables, notes []string
}

func (c *conversion) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// renamed are the keys of PyIceberg's nested auth block, which icetender spells as PyIceberg's flat ones.
var renamed = map[string]string{
	"auth.oauth2.client-secret": "credential", "auth.oauth2.token-url": "oauth2-server-uri", "auth.oauth2.scope": "scope",
}

func (c *conversion) addCatalog(entry value) {
	properties := map[string]string{}
	for _, p := range entry.properties() {
		key := p.key
		if !strings.HasPrefix(key, "header.") {
			key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
		}
		if text := strings.TrimSpace(p.text); text != "" && !slices.Contains(harmlessKeys, p.key) {
			properties[cmp.Or(renamed[key], key)] = text
		}
	}
	kind := cmp.Or(strings.ToLower(properties["type"]), policy.KindOfURI(properties["uri"]).Name)
	if !slices.Contains(policy.KindNames(), kind) || policy.KindNamed(kind).NeedsURI() && policy.KindOfURI(properties["uri"]).Name != kind {
		c.note("catalog %s is left out: icetender needs Glue, or the uri of a REST, SQLite or PostgreSQL catalog", entry.key)
		return
	}
	key := Slug(entry.key, c.names)
	c.names = append(c.names, key)
	if key != entry.key && policy.KindNamed(kind).Database {
		properties["name"] = entry.key
	}
	if strings.HasPrefix(properties["uri"], "sqlite:///") && !strings.HasPrefix(properties["uri"], "sqlite:////") {
		c.note("catalog %s has a relative SQLite path, which icetender reads from the folder of icetender.yaml", key)
	}
	if uri, err := url.Parse(properties["uri"]); err == nil && policy.KindNamed(kind).Database && uri.User != nil {
		if _, has := uri.User.Password(); has {
			uri.User = url.User(uri.User.Username())
			properties["uri"], properties["password"] = uri.String(), ""
		}
	}
	c.write(key, kind, properties)
}

func (c *conversion) write(catalog, kind string, properties map[string]string) {
	fmt.Fprintf(&c.catalogs, "  %s:\n    type: %s\n", Quote(catalog), kind)
	profile := ""
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		text, header := properties[key], strings.HasPrefix(key, "header.")
		switch {
		case slices.Contains([]string{"type", "auth.oauth2.client-id"}, key), key == "auth.type" && text == "oauth2":
		case settings[key] == "" && credentials[key] == "" && !keyFamily.MatchString(key) && !slices.Contains(otherKeys, key):
			c.note("catalog %s: %s is left out, since icetender does not use it", catalog, shown(key))
		// Any header may be a credential, whatever it is called, but for the one that asks for vended credentials.
		case policy.CredentialShaped(key), policy.HoldsPassword(text), header && !strings.EqualFold(key, "header.X-Iceberg-Access-Delegation"):
			profile += fmt.Sprintf("    %s: %s\n", Quote(key), Quote("${env:"+c.variable(catalog, key)+"}"))
		default:
			fmt.Fprintf(&c.catalogs, "    %s: %s\n", Quote(key), Quote(text))
		}
	}
	if profile != "" {
		fmt.Fprintf(&c.catalogs, "    auth: %s\n", Quote(catalog))
		fmt.Fprintf(&c.profiles, "  %s:\n%s", Quote(catalog), profile)
	}
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

func (c *conversion) variable(catalog, key string) string {
	variable := notInVariable.ReplaceAllString(strings.ToUpper("icetender_"+catalog+"_"+key), "_")
	for slices.Contains(c.variables, variable) {
		variable += "_2"
	}
	c.variables = append(c.variables, variable)
	if key == "credential" {
		key += ", as client-id:secret"
	}
	c.note("set %s to catalog %s's %s", variable, catalog, key)
	return variable
}
