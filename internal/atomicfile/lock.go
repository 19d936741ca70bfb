package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// Lock waits until no other command is changing the project's files, and undoes
// a batch that was killed. Take it before reading what the change is based on.
// The lock is on the folder itself, so it leaves no file and ends with the process.
func Lock(ctx context.Context, projectDir string) (unlock func(), err error) {
	const patience = 2 * time.Minute
	folder, err := os.Open(projectDir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	locked, err := tryLock(folder)
	for ; !locked && err == nil; locked, err = tryLock(folder) {
		select {
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("another coldstart command is changing %s; let it end, and run this again", projectDir), folder.Close())
		case <-time.After(20 * time.Millisecond):
		}
	}
	if err == nil {
		err = undo(projectDir)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return func() { _ = folder.Close() }, nil
}
