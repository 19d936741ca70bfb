package shell

import _ "embed"

// Journal defines the function k3s_failures, which prints why k3s does not stay up on a node.
//
//go:embed journal.sh
var Journal string
