package settings

import (
	"regexp"
	"strings"

	"coldstart/internal/yamltext"
)

// Person is a user of Keycloak's realm.
type Person struct {
	Name   string   `key:"name" required:"true" doc:"What they log in as."`
	Email  string   `key:"email" required:"true" doc:"Their own address, by which apps know them. No mail is sent to it."`
	Groups []string `key:"groups" doc:"All their groups. A missing one is created, and admins opens every admin UI."`
}

const (
	maxPeople = 100
	// ownerName is the user that the realm starts with.
	ownerName = "owner"
)

var (
	// Keycloak wants three characters. The name is also a key of a Secret.
	personPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{2,62}$`)
	groupPattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9 ._-]{0,62}$`)
)

func (v *validator) platformPeople() {
	const list = "platform.login.people"
	p := v.s.Platform
	people := p.Login.People
	switch {
	case len(people) > maxPeople:
		v.errorf(list, "has %d people, and the limit is %d; make the others in Keycloak's console", len(people), maxPeople)
		return
	case len(people) > 0 && !p.Login.Enabled:
		v.errorf(list, "needs platform.login.enabled; switch that on, or remove the list")
	}
	const builtIn = "the built-in user " + ownerName
	holders := map[string]string{ownerName: builtIn, ownerName + "@" + p.Domain: builtIn}
	for i := range people {
		key, person := yamltext.Item(list, i), &people[i]
		unique := func(field, value string) {
			if holder, taken := holders[value]; taken {
				v.errorf(key+field, "%s already belongs to %s; each person needs their own", quote(value), holder)
			}
			holders[value] = key
		}
		// Keycloak stores both in lower case.
		person.Name, person.Email = strings.ToLower(person.Name), strings.ToLower(person.Email)
		v.match(key+".name", person.Name, personPattern, "3 to 63 letters, digits, dots, hyphens and underscores")
		v.email(key+".email", person.Email)
		unique(".name", person.Name)
		unique(".email", person.Email)
		for j, group := range person.Groups {
			v.match(yamltext.Item(key+".groups", j), group, groupPattern, "up to 63 letters, digits, spaces, dots, hyphens and underscores")
		}
	}
}
