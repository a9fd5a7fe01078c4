package aws

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"icetender/internal/model/policy"
)

var secretReference = regexp.MustCompile(`\$\{secretsmanager:([^}#]*)`)

// Check reports whatever in cfg no stack could use, and the secrets and roles to which this stack has no access.
func (s *Stack) Check(cfg *policy.Config) error {
	faults := []error{cfg.CheckForStack()}
	for _, name := range slices.Sorted(maps.Keys(cfg.Catalogs)) {
		faults = append(faults, s.check("catalogs."+name, cfg.Catalogs[name].Properties)...)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Auth)) {
		faults = append(faults, s.check("auth."+name, cfg.Auth[name])...)
	}
	return errors.Join(faults...)
}

func (s *Stack) check(where string, properties map[string]string) (faults []error) {
	// The user's own IAM policy may allow anything, so nothing can be ruled out.
	if s.CatalogPolicy != "" {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		value := properties[key]
		for _, match := range secretReference.FindAllStringSubmatch(value, -1) {
			if id := strings.TrimSpace(match[1]); !s.mayRead(id) {
				faults = append(faults, fmt.Errorf("%s.%s: stack %s may read only its own account's secrets in %s that start with %q, and %s is not one: rename it, or change the SecretPrefix parameter",
					where, key, s.Name, s.AWS.Region, s.SecretPrefix, id))
			}
		}
		ownKeys := properties[strings.TrimSuffix(key, "role-arn")+"access-key-id"] != ""
		if strings.HasSuffix(key, ".role-arn") && strings.HasPrefix(value, "arn:") && value != s.DataRole && !ownKeys {
			faults = append(faults, fmt.Errorf("%s.%s: stack %s may not assume %s: give it as the DataRoleArn parameter", where, key, s.Name, value))
		}
	}
	return faults
}

func (s *Stack) mayRead(secret string) bool {
	if id, err := arn.Parse(secret); err == nil {
		return id.Region == s.AWS.Region && id.AccountID == s.Account && strings.HasPrefix(id.Resource, "secret:"+s.SecretPrefix)
	}
	return strings.HasPrefix(secret, s.SecretPrefix)
}
