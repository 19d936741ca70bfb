package settings

import (
	"cmp"
	"regexp"

	"coldstart/internal/yamltext"
)

// Email is where Alertmanager sends mail.
type Email struct {
	To       []string `key:"to" doc:"Send alerts to these addresses."`
	From     string   `key:"from" doc:"The sender's address. Defaults to the first of to."`
	Host     string   `key:"host" doc:"The SMTP server. Required with to."`
	Port     int      `key:"port" default:"587" range:"1-65535" doc:"Its port. 465 is TLS from the start, and any other uses STARTTLS."`
	Username string   `key:"username" doc:"Log in as this user, with the secret alert-email-password."`
	TLS      bool     `key:"tls" default:"true" doc:"Require TLS. Switch it off only for a relay on your own network that needs no login."`
}

// IsSet reports whether alerts are mailed.
func (e Email) IsSet() bool { return len(e.To) > 0 }

var (
	// It keeps out what a list of addresses, a template or the kubelet would read.
	emailPattern    = regexp.MustCompile(`^[A-Za-z0-9_%+'=-]+(\.[A-Za-z0-9_%+'=-]+)*@[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?$`)
	smtpUserPattern = regexp.MustCompile(`^[ -~]{0,254}$`)
)

const maxEmail = 254

func (v *validator) email(key, address string) {
	if len(address) > maxEmail || !emailPattern.MatchString(address) {
		v.errorf(key, "%s is not one e-mail address; write it like name@example.org", quote(address))
	}
}

func (v *validator) platformAlerts() {
	m := &v.s.Platform.Monitoring
	for _, receiver := range []struct {
		key string
		on  bool
	}{{"webhook", m.Webhook}, {"ntfy", m.Ntfy}, {"discord", m.Discord}, {"email", m.Email.IsSet()}} {
		if receiver.on && !m.Enabled {
			v.errorf("platform.monitoring."+receiver.key, "needs platform.monitoring.enabled; switch that on, or this off")
		}
	}

	const key = "platform.monitoring.email"
	e := &m.Email
	if !e.IsSet() {
		if e.From+e.Host+e.Username != "" {
			v.errorf(key+".to", "is missing, so no mail would be sent; give an address, or remove %s", key)
		}
		return
	}
	for i, address := range e.To {
		v.email(yamltext.Item(key+".to", i), address)
	}
	if e.From != "" {
		v.email(key+".from", e.From)
	}
	e.From = cmp.Or(e.From, e.To[0])
	v.match(key+".host", e.Host, hostNamePattern, "the SMTP server's host name or IPv4 address, with no port")
	v.match(key+".username", e.Username, smtpUserPattern, "one line of ASCII")
	if e.Username != "" && !e.TLS {
		v.errorf(key+".tls", "is off, so the password would cross the network as plain text; switch it on, or remove username")
	}
}
