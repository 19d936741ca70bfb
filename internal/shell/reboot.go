package shell

import _ "embed"

// Reboot defines the functions reboot_reason and reboot_afterwards.
//
//go:embed reboot.sh
var Reboot string
