package live

import "coldstart/internal/pve"

// Proxmox returns a client with the stack's endpoint and token.
func (s *Stack) Proxmox() pve.Client {
	return pve.Client{Endpoint: s.Settings.Proxmox.Endpoint, Token: s.Settings.ProxmoxToken.Reveal(), Insecure: s.Settings.Proxmox.Insecure}
}
