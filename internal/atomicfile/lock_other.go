//go:build !unix

package atomicfile

import "os"

// A folder cannot be locked here, so commands must be run one at a time.
func tryLock(*os.File) (bool, error) { return true, nil }
