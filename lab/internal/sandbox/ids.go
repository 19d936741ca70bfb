package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"

	"coldstart/lab/internal/proc"
)

// IDCount covers every account on a node: sshd and sudo switch between users.
const IDCount = 65536

// idMap gives the sandbox a full range of ids. Its zero value is for root.
type idMap struct {
	firstUID, firstGID int
}

func newIDMap() (idMap, error) {
	if os.Getuid() == 0 {
		return idMap{}, nil
	}
	account, err := user.Current()
	if err != nil {
		return idMap{}, err
	}
	if _, err := exec.LookPath("newuidmap"); err != nil {
		return idMap{}, fmt.Errorf("the lab needs newuidmap to run without root: sudo apt-get install uidmap (%w)", err)
	}
	uids, _ := os.ReadFile("/etc/subuid")
	gids, _ := os.ReadFile("/etc/subgid")
	ids := idMap{subordinate(string(uids), account), subordinate(string(gids), account)}
	if ids.firstUID == 0 || ids.firstGID == 0 {
		return ids, fmt.Errorf("the lab needs %d subordinate ids for %s: sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %[2]s",
			IDCount, account.Username)
	}
	return ids, nil
}

// subordinate finds the start of a large enough range in /etc/subuid's format.
func subordinate(file string, account *user.User) int {
	for line := range strings.Lines(file) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || (fields[0] != account.Username && fields[0] != account.Uid) {
			continue
		}
		first, _ := strconv.Atoi(fields[1])
		if count, _ := strconv.Atoi(fields[2]); first > 0 && count >= IDCount-1 {
			return first
		}
	}
	return 0
}

func (m idMap) apply(pid int) error {
	if m == (idMap{}) {
		for _, file := range []string{"uid_map", "gid_map"} {
			if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), fmt.Appendf(nil, "0 0 %d\n", IDCount), 0); err != nil {
				return err
			}
		}
		return nil
	}
	ranges := func(own, first int) []string {
		return strings.Fields(fmt.Sprintf("%d 0 %d 1 1 %d %d", pid, own, first, IDCount-1))
	}
	if err := proc.Run("newuidmap", ranges(os.Getuid(), m.firstUID)...); err != nil {
		return err
	}
	return proc.Run("newgidmap", ranges(os.Getgid(), m.firstGID)...)
}
