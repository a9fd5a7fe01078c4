package policy

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Reference matches ${env:NAME} and ${secretsmanager:ID}. Its groups are the source and the name.
var Reference = regexp.MustCompile(`\$\{(env|secretsmanager):([^{}\s]+)\}`)

var (
	credentialWords = regexp.MustCompile(`secret|passw(or)?d|passphrase|pwd|credential|token|authorization|cookie|signature|` +
		`(access|api|private|account|shared|session|encryption|subscription)key|ssekey$|keytab|connectionstring|assertion`)
	// Keys such as token-refresh-enabled and oauth2-token-url say how to get a credential, and hold none.
	settingWords = regexp.MustCompile(`(enabled|type|ur[il]|endpoint|version|expiresinms|expiresat)$`)
	dsnPassword  = regexp.MustCompile(`(?i)(^|[\s;?&])(password|pwd)\s*=`)
	userInfo     = regexp.MustCompile(`(?i)^[a-z][a-z0-9+.:-]*://[^/:@]*:([^/@]*[^\d/@][^@]*|\d+)@`)
	// referredPart matches a password or a parameter of an address whose value is a reference.
	referredPart = regexp.MustCompile(`(:|[\w.-]+ *= *'?)` + Reference.String())
)

// CredentialShaped reports whether a key looks as if it holds a credential, however it is spelled.
func CredentialShaped(key string) bool {
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, key)
	return credentialWords.MatchString(letters) && !settingWords.MatchString(letters)
}

// HoldsPassword reports whether a URI or a connection string carries a credential of its own.
func HoldsPassword(value string) bool {
	if userInfo.MatchString(value) || dsnPassword.MatchString(value) {
		return true
	}
	_, query, _ := strings.Cut(value, "?")
	parameters, _ := url.ParseQuery(query) // what it could read is enough
	return strings.Contains(value, "://") && slices.ContainsFunc(slices.Collect(maps.Keys(parameters)), func(key string) bool {
		return key == "sig" || CredentialShaped(key)
	})
}

// literalSecret reports whether an auth property spells out a secret. When a value contains a reference, the rest of it
// is assumed to be a client id or a scheme, as in "my-client:${env:SECRET}".
func literalSecret(key, value string) bool {
	if HoldsPassword(Reference.ReplaceAllString(referredPart.ReplaceAllString(value, ""), "x")) {
		return true
	}
	return value != "" && !Reference.MatchString(value) && (CredentialShaped(key) || strings.HasPrefix(key, "header."))
}

// WithoutLiterals returns a copy in which each secret that an auth profile spells out is replaced by an ${env:…}
// reference, and the variables that the process must set for those references. This keeps the values of secrets out of
// tasks and stored configurations.
func (c *Config) WithoutLiterals() (*Config, map[string]string) {
	clean := &Config{Catalogs: c.Catalogs, Groups: c.Groups, Policies: c.Policies, Auth: maps.Clone(c.Auth)}
	env := map[string]string{}
	for profile, auth := range c.Auth {
		clean.Auth[profile] = maps.Clone(auth)
		for key, value := range auth {
			if !literalSecret(key, value) {
				continue
			}
			// A reference within the value stays where it is, since what a variable holds is not resolved again.
			hide := func(text string, piece int) string {
				if text == "" {
					return ""
				}
				variable := fmt.Sprintf("ICETENDER_AUTH_%s_%s_%d", variablePart(profile), variablePart(key), piece)
				env[variable] = text
				return "${env:" + variable + "}"
			}
			references, hidden := append(Reference.FindAllString(value, -1), ""), ""
			for i, text := range Reference.Split(value, -1) {
				hidden += hide(text, i) + references[i]
			}
			clean.Auth[profile][key] = hidden
		}
	}
	return clean, env
}

// variablePart encodes text in characters that a variable's name allows. Different texts give different results.
func variablePart(text string) string { return strings.ToUpper(hex.EncodeToString([]byte(text))) }

// CheckForStack refuses what a deployed stack must not store or could not resolve. The error has a line for each fault.
func (c *Config) CheckForStack() error {
	var faults []error
	fault := func(where, format string, args ...any) {
		faults = append(faults, fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...)))
	}
	check := func(where string, properties map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			value, at := properties[key], where+"."+key
			switch {
			case literalSecret(key, value):
				fault(at, "a stack does not store secrets: put it in Secrets Manager and write ${secretsmanager:ID}")
			case strings.Contains(value, "${env:"):
				fault(at, "a stack has none of your environment variables: write ${secretsmanager:ID}, or write the value itself if it is not secret")
			case strings.HasSuffix(key, "profile-name"):
				fault(at, "a stack has no AWS profiles: remove this key, and grant the access to the stack's role")
			case key == "uri" && (strings.HasPrefix(value, "sqlite") || strings.HasPrefix(value, "file:")):
				fault(at, "a stack cannot reach a SQLite file: use Glue, REST or PostgreSQL, or run `icetender serve` beside the file")
			case key == "warehouse" && (strings.HasPrefix(value, "file:") || strings.HasPrefix(value, "/")), LocalFileKey(key):
				fault(at, "a stack cannot read files on this machine")
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.Catalogs)) {
		check("catalogs."+key, c.Catalogs[key].Properties)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Auth)) {
		check("auth."+key, c.Auth[key])
	}
	return errors.Join(faults...)
}

// LocalFileKey reports whether a catalog property's value is the path of a file on this machine.
func LocalFileKey(key string) bool {
	return key == "ssl.cabundle" || key == "ssl.client.cert" || key == "ssl.client.key"
}
