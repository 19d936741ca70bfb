//go:build !linux

// Command lab needs Linux. Elsewhere it says so.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, `The lab is built from Linux namespaces, which this system does not have.
Run it in a Linux VM (Lima, UTM or WSL 2), or in a privileged Linux container.
coldstart check, go test ./... in the project's root, and pulumi itself work here.`)
	os.Exit(1)
}
