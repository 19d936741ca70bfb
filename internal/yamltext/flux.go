package yamltext

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file carries text with variables through Flux's substitution unchanged.
//
// In the text, ${NAME} in capitals is a variable and $${NAME} is the text ${NAME}. Every other $ is text.
//
// Flux pastes a value into YAML that kustomize has written, so the quotes around a variable are
// kustomize's choice, and the value can end a string, start a comment or become a number. String
// therefore hands kustomize text that it never quotes, and which Flux turns into a double-quoted string:
//
//	${quote:-"}Hello,\x20${NAME_text:-${NAME//\\/\\\\}}"
//
// No stack defines quote. NAME_text is the value escaped for such a string. It exists only where doubling
// backslashes is not enough, so that a cluster which has just NAME can apply the same manifests.

// Token matches a variable, or its escaped spelling.
var Token = regexp.MustCompile(`\$?\$\{([A-Z][A-Z0-9_]*)\}`)

// Rewrite maps the text and the variables of s separately.
func Rewrite(s string, text, variable func(string) string) string {
	var out, pending strings.Builder
	end := 0
	for _, m := range Token.FindAllStringSubmatchIndex(s, -1) {
		pending.WriteString(s[end:m[0]])
		end = m[1]
		if s[m[0]+1] == '$' {
			pending.WriteString(s[m[0]+1 : end])
			continue
		}
		out.WriteString(text(pending.String()))
		out.WriteString(variable(s[m[2]:m[3]]))
		pending.Reset()
	}
	return out.String() + text(pending.String()+s[end:])
}

// Same is the mapping for Rewrite that changes nothing.
func Same(s string) string { return s }

// Variable is how a variable is written.
func Variable(name string) string { return "${" + name + "}" }

// Variables lists the variables that s uses.
func Variables(s string) (names []string) {
	if strings.Contains(s, "${") {
		Rewrite(s, Same, func(name string) string {
			names = append(names, name)
			return ""
		})
	}
	return names
}

// Resolve is s as a stack with these variables means it.
func Resolve(s string, vars map[string]string) string {
	return Rewrite(s, Same, func(name string) string { return vars[name] })
}

// Literal keeps Flux from reading anything in s.
func Literal(s string) string { return strings.ReplaceAll(s, "$", "$$") }

// Raw leaves the variables of s unprotected. It is for a field whose form is checked for each stack.
func Raw(s string) string { return Rewrite(s, Literal, Variable) }

// Form says who reads a value after Kubernetes has stored it. It is the suffix of the escaped variable.
type Form string

// The forms.
const (
	Text Form = "_text"
	// Container is a command or an environment, where the kubelet reads $$ as $. Its $(NAME) references still work.
	Container Form = "_container"
	// The others stand in a string that is itself YAML, such as cloud-init's.
	SingleQuoted Form = "_single"
	DoubleQuoted Form = "_double"
	Unquoted     Form = "_unquoted"

	// typed stands for a whole field, outside any string.
	typed Form = "_typed"
)

var dollarRun = regexp.MustCompile(`\$\$+`)

// Apply is value as this form's reader must find it.
func (f Form) Apply(name, value string) string {
	switch f {
	case Container:
		return dollarRun.ReplaceAllStringFunc(value, func(run string) string { return run + run[1:] })
	case SingleQuoted:
		return strings.ReplaceAll(value, "'", "''")
	case DoubleQuoted:
		return inner(strconv.Quote(value))
	case Unquoted, typed:
		if !BringsQuotes(name) && !readsAsWritten(value) {
			return strconv.Quote(value)
		}
	case Text:
	}
	return value
}

// inner drops the quotes. Go's escapes are all YAML's too.
func inner(quoted string) string { return quoted[1 : len(quoted)-1] }

// BringsQuotes reports whether a variable's value is quoted already, to stand alone in a field.
func BringsQuotes(name string) bool { return strings.HasSuffix(name, "_QUOTED") }

// readsAsWritten reports whether YAML takes all of value, unquoted, for a string, a switch, null,
// a list or mapping in brackets, or a number that it would spell the same way.
func readsAsWritten(value string) bool {
	var document struct{ V yaml.Node }
	if value == "" || yaml.Unmarshal([]byte("v: "+value), &document) != nil {
		return false
	}
	var read any
	switch n := document.V; {
	case n.Kind != yaml.ScalarNode:
		return n.Style == yaml.FlowStyle && strings.ContainsAny(value[len(value)-1:], "]}") && n.Decode(&read) == nil
	case n.Value != value:
		return false
	case n.Tag == "!!str" || n.Tag == "!!bool" || n.Tag == "!!null":
		return true
	case n.Decode(&read) != nil:
		return false
	}
	text, err := json.Marshal(read)
	return err == nil && string(text) == value
}

// fallback is the one character that Flux can escape by itself, as a replacement takes only a variable.
func fallback(name string) (character, pattern string) {
	if BringsQuotes(name) {
		return `"`, `"/\"`
	}
	return `\`, `\\/\\\\`
}

// Escaped returns the further variables that String and Typed need for vars. Most values need none.
func Escaped(vars map[string]string) map[string]string {
	escaped := map[string]string{}
	for name, value := range vars {
		character, _ := fallback(name)
		for _, f := range []Form{Text, Container, SingleQuoted, DoubleQuoted, Unquoted} {
			if text := inner(strconv.Quote(f.Apply(name, value))); text != strings.ReplaceAll(value, character, `\`+character) {
				escaped[name+string(f)] = text
			}
		}
		if text := typed.Apply(name, value); text != value {
			escaped[name+string(typed)] = text
		}
	}
	return escaped
}

// IsEscaped tells a name that Escaped returns from one that a stack defines.
func IsEscaped(name string) bool { return name != strings.ToUpper(name) }

// Typed is a whole field that takes a variable's value: as a number, a switch or a list if it is
// written as one, and otherwise as a string.
func Typed(name string) string {
	if isWord(name) || BringsQuotes(name) {
		return Variable(name)
	}
	return "${" + name + string(typed) + ":-" + Variable(name) + "}"
}

// isWord holds for the two commonest variables, whose values are DNS names and safe anywhere.
// A label's key must keep its spelling, too, for a patch to find it.
func isWord(name string) bool { return name == "DOMAIN" || name == "LABEL_PREFIX" }

// looseSpace is a space that would make kustomize quote the text, or that a wrapped line could lose.
var looseSpace = regexp.MustCompile(`^ +| +$|  +|: +| +#`)

// String is s as a manifest must hold it to end up as a string, whatever its variables' values.
// The n-th variable has the n-th form, and the last form serves for the rest.
func String(s string, forms ...Form) string {
	text := Same
	if forms[0] == Container {
		text = func(part string) string { return Container.Apply("", part) }
	}
	needsQuotes := false
	quoted := Rewrite(s, func(part string) string {
		return Literal(looseSpace.ReplaceAllStringFunc(inner(strconv.QuoteToASCII(text(part))), func(spaces string) string {
			return strings.ReplaceAll(spaces, " ", `\x20`)
		}))
	}, func(name string) string {
		form := forms[0]
		if len(forms) > 1 {
			forms = forms[1:]
		}
		if isWord(name) {
			return Variable(name)
		}
		needsQuotes = true
		_, pattern := fallback(name)
		return "${" + name + string(form) + ":-${" + name + "//" + pattern + "}}"
	})
	if !needsQuotes {
		return Rewrite(s, func(part string) string { return Literal(text(part)) }, Variable)
	}
	return `${quote:-"}` + quoted + `"`
}
