package config

import (
	"encoding/json"
	"slices"
	"strings"

	"icetender/internal/model/policy"
)

func (l *loader) readOptions(p *policy.Policy, v value) {
	spec, ok := l.spec(p.Type)
	if !ok {
		return
	}
	for _, m := range v.properties() {
		option, known := spec.Option(m.key)
		if !known {
			l.unknownOption(spec, m)
			continue
		}
		if canonical, ok := optionValue(option, m); ok {
			if p.Options == nil {
				p.Options = policy.Options{}
			}
			p.Options[m.key] = canonical
		}
	}
}

func optionValue(option policy.Option, v value) (string, bool) {
	if option.Kind == policy.List {
		items := []string{}
		for _, element := range v.elements() {
			text, ok := element.scalar()
			if !ok {
				return "", false
			}
			items = append(items, text)
		}
		text, _ := json.Marshal(items) // strings always encode
		canonical, err := option.Canonical(string(text))
		return canonical, v.check(err)
	}
	text, ok := v.scalar()
	if !ok {
		return "", false
	}
	if policy.Reference.MatchString(text) {
		v.fault("a ${…} reference is not resolved here; write the value itself")
		return "", false
	}
	canonical, err := option.Canonical(text)
	if err != nil {
		v.fault("%v%s", err, v.suggest(text, option.Values))
	}
	return canonical, err == nil
}

func (l *loader) unknownOption(spec policy.Spec, v value) {
	var keys []string
	for _, o := range spec.Options {
		if keys = append(keys, o.Key); o.Property == v.key {
			v.fault("this is a table property; the option that overrides it is %q", o.Key)
			return
		}
	}
	for _, other := range l.specs {
		if _, ok := other.Option(v.key); ok {
			v.fault("this is an option of %s; for %s, expected one of %s", other.Name, spec.Name, some(keys))
			return
		}
	}
	switch _, isJobOption := policy.FindJobOption(v.key); {
	case isJobOption:
		v.fault("this is a Spark setting; put it under jobOptions")
	case slices.Contains(l.policyKeys, v.key):
		v.fault("this is a key of the policy; indent it as far as options, not under it")
	default:
		v.unknown(keys)
	}
}

func (l *loader) readJobOptions(p *policy.Policy, v value) {
	for _, m := range v.properties() {
		if _, allowed := policy.FindJobOption(m.key); !allowed {
			if policy.CredentialShaped(m.key) {
				m.unknown(nil)
			} else {
				m.fault("%v%s", policy.CheckJobOption(m.key, ""), m.suggest(m.key, policy.JobOptionKeys()))
			}
			continue
		}
		text, ok := m.scalar()
		if ok && m.check(policy.CheckJobOption(m.key, text)) {
			if p.JobOptions == nil {
				p.JobOptions = map[string]string{}
			}
			p.JobOptions[m.key] = strings.ToLower(text)
		}
	}
	for _, m := range v.properties() {
		m.check(policy.CheckDisk(p.JobOptions, m.key))
	}
}
