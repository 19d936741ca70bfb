package tiers

import (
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
