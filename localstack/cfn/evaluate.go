package cfn

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ErrNotYet means that a value names a resource that is not in the Scope.
var ErrNotYet = errors.New("it has not been created")

// Scope evaluates a template's values for one stack.
type Scope struct {
	template *Template
	// Values holds what Ref, GetAtt and Sub can name: "Name" and "Name.Attribute".
	// Whoever creates a resource adds its own.
	Values map[string]any
}

// Bind gives the template its parameters, and pseudo parameters such as AWS::Region.
func (t *Template) Bind(parameters, pseudo map[string]string) (*Scope, error) {
	s := &Scope{template: t, Values: map[string]any{"AWS::NoValue": nil}}
	for name, value := range pseudo {
		s.Values[name] = value
	}
	for name := range parameters {
		if _, ok := t.Parameters[name]; !ok {
			return nil, fmt.Errorf("the template has no parameter %s", name)
		}
	}
	for name, p := range t.Parameters {
		value, given := parameters[name]
		if !given && p.Default == nil {
			return nil, fmt.Errorf("parameter %s needs a value", name)
		} else if !given {
			value = fmt.Sprint(p.Default)
		}
		if p.AllowedValues != nil && !slices.ContainsFunc(p.AllowedValues, func(v any) bool { return fmt.Sprint(v) == value }) {
			return nil, fmt.Errorf("parameter %s is %q, not one of %v", name, value, p.AllowedValues)
		}
		switch s.Values[name] = value; p.Type {
		case "CommaDelimitedList":
			s.Values[name] = split(value, ",")
		case "Number":
			number, err := strconv.Atoi(value)
			if err != nil {
				return nil, fmt.Errorf("parameter %s is %q, not a whole number", name, value)
			}
			s.Values[name] = number
		}
	}
	return s, nil
}

// Holds evaluates a named condition. No name at all holds.
func (s *Scope) Holds(condition string) (bool, error) {
	if condition == "" {
		return true, nil
	}
	definition, ok := s.template.Conditions[condition]
	if !ok {
		return false, fmt.Errorf("the template has no condition %s", condition)
	}
	value, err := s.Evaluate(definition)
	return value == true, err
}

// Evaluate replaces the intrinsic functions in a value, and drops AWS::NoValue.
func (s *Scope) Evaluate(value any) (any, error) {
	switch v := value.(type) {
	case []any:
		list := []any{}
		for _, entry := range v {
			if entry, err := s.Evaluate(entry); err != nil {
				return nil, err
			} else if entry != nil {
				list = append(list, entry)
			}
		}
		return list, nil
	case map[string]any:
		fields := map[string]any{}
		for key, field := range v {
			if len(v) == 1 && (key == "Ref" || key == "Condition" || strings.HasPrefix(key, "Fn::")) {
				return s.call(key, field)
			}
			if field, err := s.Evaluate(field); err != nil {
				return nil, err
			} else if field != nil {
				fields[key] = field
			}
		}
		return fields, nil
	}
	return value, nil
}

// call trusts the arguments' shapes, which cfn-lint has checked.
func (s *Scope) call(function string, argument any) (any, error) {
	switch function {
	case "Ref", "Fn::GetAtt":
		return lookUp(s.Values, argument.(string))
	case "Condition":
		return s.Holds(argument.(string))
	case "Fn::If":
		args := argument.([]any)
		if holds, err := s.Holds(args[0].(string)); err != nil {
			return nil, err
		} else if holds {
			return s.Evaluate(args[1])
		}
		return s.Evaluate(args[2])
	}
	argument, err := s.Evaluate(argument)
	if err != nil {
		return nil, err
	}
	args, ok := argument.([]any)
	if !ok {
		args = []any{argument, map[string]any{}}
	}
	switch function {
	case "Fn::Equals":
		return fmt.Sprint(args[0]) == fmt.Sprint(args[1]), nil
	case "Fn::Not":
		return args[0] == false, nil
	case "Fn::And":
		return !slices.Contains(args, false), nil
	case "Fn::Split":
		return split(args[1].(string), args[0].(string)), nil
	case "Fn::Select":
		return args[1].([]any)[int(args[0].(float64))], nil
	case "Fn::Join":
		var parts []string
		err := Decode(args[1], &parts)
		return strings.Join(parts, args[0].(string)), err
	case "Fn::Sub":
		return s.substitute(args[0].(string), args[1].(map[string]any))
	}
	return nil, fmt.Errorf("%s is not supported", function)
}

var variable = regexp.MustCompile(`\$\{[^}]+\}`)

func (s *Scope) substitute(text string, own map[string]any) (result string, err error) {
	values := maps.Clone(s.Values)
	maps.Copy(values, own)
	result = variable.ReplaceAllStringFunc(text, func(match string) string {
		value, missing := lookUp(values, match[2:len(match)-1])
		err = errors.Join(err, missing)
		return fmt.Sprint(value)
	})
	return result, err
}

func lookUp(values map[string]any, name string) (any, error) {
	value, ok := values[name]
	if !ok {
		return nil, fmt.Errorf("%s: %w", name, ErrNotYet)
	}
	return value, nil
}

func split(text, separator string) (list []any) {
	for part := range strings.SplitSeq(text, separator) {
		list = append(list, strings.TrimSpace(part))
	}
	return list
}
