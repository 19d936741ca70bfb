package shell

import _ "embed"

// Obstacle defines the function obstacle, which says why the machine at $ADDRESS cannot become a node.
//
//go:embed obstacle.sh
var Obstacle string
