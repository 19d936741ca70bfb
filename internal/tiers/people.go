package tiers

import (
	"strconv"
	"strings"

	"coldstart/internal/settings"
)

// peopleList is the list as gitops/keycloak-console/people.sh reads it.
func peopleList(people []settings.Person) string {
	lines := make([]string, len(people))
	for i, p := range people {
		lines[i] = strings.Join(append([]string{p.Name, p.Email}, p.Groups...), ",")
	}
	return strings.Join(lines, "\n")
}

// People returns the names of those who may log in, from a cluster's variables.
func People(vars map[string]string) (names []string) {
	list, _ := strconv.Unquote(vars["KEYCLOAK_PEOPLE_QUOTED"]) // empty without the variable
	for line := range strings.Lines(list) {
		name, _, _ := strings.Cut(line, ",")
		names = append(names, name)
	}
	return names
}
