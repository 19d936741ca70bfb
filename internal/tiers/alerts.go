package tiers

import (
	"net"
	"strconv"
	"strings"

	"coldstart/internal/settings"
)

// alertComponents make Alertmanager's one receiver, and then add to it each place that alerts go to.
func alertComponents(m settings.Monitoring) []string {
	if !m.Enabled {
		return nil
	}
	return on(
		option{"monitoring-webhook", m.Webhook},
		option{"alerts/route", !m.Webhook && (m.Ntfy || m.Discord || m.Email.IsSet())},
		option{"alerts/ntfy", m.Ntfy},
		option{"alerts/discord", m.Discord},
		option{"alerts/email", m.Email.IsSet()},
		option{"alerts/email-login", m.Email.Username != ""},
	)
}

func emailVars(e settings.Email) map[string]string {
	return map[string]string{
		"ALERT_EMAIL_TO_QUOTED":       strconv.Quote(strings.Join(e.To, ", ")),
		"ALERT_EMAIL_FROM_QUOTED":     strconv.Quote(e.From),
		"ALERT_EMAIL_SERVER_QUOTED":   strconv.Quote(net.JoinHostPort(e.Host, strconv.Itoa(e.Port))),
		"ALERT_EMAIL_USERNAME_QUOTED": strconv.Quote(e.Username),
		"ALERT_EMAIL_TLS":             strconv.FormatBool(e.TLS),
	}
}
