package settings

import (
	"cmp"
	"strings"

	"coldstart/internal/yamltext"
)

// The rules for the platform's people, and for its accounts elsewhere: at the DNS provider, and where alerts go.

func (v *validator) platformAlerts() {
	m := &v.s.Platform.Monitoring
	for _, receiver := range []struct {
		key string
		on  bool
	}{{"webhook", m.Webhook}, {"ntfy", m.Ntfy}, {"discord", m.Discord}, {"email", m.Email.IsSet()}} {
		if receiver.on && !m.Enabled {
			v.Errorf("platform.monitoring."+receiver.key, "needs platform.monitoring.enabled; switch that on, or this off")
		}
	}

	const key = "platform.monitoring.email"
	e := &m.Email
	if !e.IsSet() {
		if e.From+e.Host+e.Username != "" {
			v.Errorf(key+".to", "is missing, so no mail would be sent; give an address, or remove %s", key)
		}
		return
	}
	e.From = cmp.Or(e.From, e.To[0])
	v.need(key+".host", e.Host, "set it to the SMTP server's host name or IPv4 address")
	if e.Username != "" && !e.TLS {
		v.Errorf(key+".tls", "is off, so the password would cross the network as plain text; switch it on, or remove username")
	}
}

func (v *validator) platformDNS() {
	const key = "platform.dns.rfc2136"
	p := &v.s.Platform
	r := &p.DNS.RFC2136
	if p.DNS.Provider != DNSRFC2136 {
		if r.Host+r.Zone+r.KeyName != "" {
			v.Errorf(key, "is read only with that provider; set platform.dns.provider to %s, or remove this", DNSRFC2136)
		}
		return
	}
	v.need(key+".host", r.Host, "set it to the name server's host name or IPv4 address")
	v.need(key+".keyName", r.KeyName, "set it to the TSIG key's name, such as coldstart")
	r.Zone = cmp.Or(dnsName(r.Zone), p.Domain)
	if !strings.HasSuffix("."+p.Domain, "."+r.Zone) {
		v.Errorf(key+".zone", "%s does not hold platform.domain; give the domain, or a parent of it", quote(r.Zone))
	}
}

const (
	maxPeople = 100
	// ownerName is the user that the realm starts with.
	ownerName = "owner"
)

func (v *validator) platformPeople() {
	const list = "platform.login.people"
	p := v.s.Platform
	people := p.Login.People
	switch {
	case len(people) > maxPeople:
		v.Errorf(list, "has %d people, and the limit is %d; make the others in Keycloak's console", len(people), maxPeople)
		return
	case len(people) > 0 && !p.Login.Enabled:
		v.Errorf(list, "needs platform.login.enabled; switch that on, or remove the list")
	}
	const builtIn = "the built-in user " + ownerName
	holders := map[string]string{ownerName: builtIn, ownerName + "@" + p.Domain: builtIn}
	for i := range people {
		key, person := yamltext.Item(list, i), &people[i]
		unique := func(field, value string) {
			if holder, taken := holders[value]; taken {
				v.Errorf(key+field, "%s already belongs to %s; each person needs their own", quote(value), holder)
			}
			holders[value] = key
		}
		person.Email = strings.ToLower(person.Email) // Keycloak stores it so.
		unique(".name", person.Name)
		unique(".email", person.Email)
	}
}
