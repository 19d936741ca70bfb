// Package scripttest runs the node scripts under bash, against a model of the cluster.
package scripttest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
)

// stubs send each command to the test on descriptor 3, and read its status and output from 4.
// Sleeping only moves the script's clock. One sleep is a third of the timeouts below.
const stubs = `
stub() {
  local status output input=
  [[ ${*: -1} != - ]] || IFS= read -r input
  printf '%s\0' "$(($# + 1))" "$input" "$@" >&3
  IFS= read -r -d '' status <&4
  IFS= read -r -d '' output <&4
  if ((status)); then echo "$output" >&2; else printf %s "$output"; fi
  return "$status"
}
jq() {
  local status output input=
  [[ ! -f ${*: -1} ]] || { command jq "$@"; return; }
  [[ $1 =~ ^-[a-z]*n && $* != *inputs* ]] || IFS= read -r -d '' input || true
  printf '%s\0' "$(($# + 2))" "$input" jq "$@" >&3
  IFS= read -r -d '' status <&4
  IFS= read -r -d '' output <&4
  printf %s "$output"
  return "$status"
}
k3s() { stub k3s "$@"; }
curl() { stub curl "$@"; }
systemctl() { stub systemctl "$@"; }
journalctl() { stub journalctl "$@"; }
apt-get() { stub apt-get "$@"; }
lspci() { echo "${PCI_DEVICES:-}"; }
reboot_reason() { echo "${REBOOT_REASON:-}"; }
reboot_afterwards() { stub reboot now; }
timeout() {
  [[ $1 != --foreground ]] || shift
  "${@:2}"
}
uname() { echo s1; }
sleep() { SECONDS=$((SECONDS + 300)); }
`

type vars map[string]string

type result struct {
	stdout, stderr string
	err            error
}

func (r result) succeeds(t *testing.T) {
	t.Helper()
	require.NoError(t, r.err, r.stderr)
}

// fails requires that the script ended with advice of its own, which has each of the phrases.
func (r result) fails(t *testing.T, phrases ...string) {
	t.Helper()
	require.Error(t, r.err, r.stderr)
	_, advice, found := strings.Cut(r.stderr, "error: ")
	require.True(t, found, "no advice in: %s", r.stderr)
	for _, phrase := range phrases {
		assert.Contains(t, advice, phrase)
	}
}

// source is a file of the component, with the node's own folders moved under the test's.
func (c *cluster) source(name string) string {
	text, err := os.ReadFile(filepath.Join("..", name))
	require.NoError(c.t, err)
	return c.moved(string(text))
}

func (c *cluster) moved(text string) string {
	var moves []string
	for _, folder := range []string{"/etc/", "/var/lib/", "/var/mnt/", "/usr/local/", "/run/coldstart-"} {
		moves = append(moves, folder, c.root+folder)
	}
	return strings.NewReplacer(moves...).Replace(text)
}

func (c *cluster) write(path, text string) {
	require.NoError(c.t, os.MkdirAll(filepath.Dir(c.root+path), 0o700))
	require.NoError(c.t, os.WriteFile(c.root+path, []byte(text), 0o600))
}

// run runs a script on s1. Later variables override earlier ones.
func (c *cluster) run(script string, given ...vars) result {
	all := vars{"JOIN_TIMEOUT": "900", "DRAIN_TIMEOUT": "900", "VOLUMES_TIMEOUT": "900"}
	for _, more := range given {
		maps.Copy(all, more)
	}
	program, err := shell.Program(stubs+c.moved(shell.Etcd+shell.Journal+shell.Inventory)+c.source("cluster.sh")+c.source(script), all)
	require.NoError(c.t, err)
	requests, requestEnd, err := os.Pipe()
	require.NoError(c.t, err)
	defer requests.Close()
	replyEnd, replies, err := os.Pipe()
	require.NoError(c.t, err)
	defer replies.Close()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(c.t.Context(), "bash", "-s")
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.root, strings.NewReader(program), &stdout, &stderr
	cmd.ExtraFiles = []*os.File{requestEnd, replyEnd}
	require.NoError(c.t, cmd.Start())
	requestEnd.Close()
	replyEnd.Close()
	c.serve(bufio.NewReader(requests), replies)
	err = cmd.Wait()
	return result{stdout.String(), stderr.String(), err}
}

func (c *cluster) serve(requests *bufio.Reader, replies io.Writer) {
	word := func() string {
		text, _ := requests.ReadString(0)
		return strings.TrimSuffix(text, "\x00")
	}
	for {
		count, err := strconv.Atoi(word())
		if err != nil {
			return // The script has ended.
		}
		words := make([]string, count)
		for i := range words {
			words[i] = word()
		}
		if words[1] == "jq" {
			fmt.Fprint(replies, jq(words[2:], words[0]))
			continue
		}
		status := 0
		output, err := c.answer(words[1:], words[0])
		if err != nil {
			status, output = 1, err.Error()
		}
		fmt.Fprintf(replies, "%d\x00%s\x00", status, output)
	}
}

var jqAnswers sync.Map

// jq returns the real one's status and output. Starting it is most of these tests' time, so each question is put to it once.
func jq(args []string, input string) string {
	once, _ := jqAnswers.LoadOrStore(fmt.Sprintf("%q %s", args, input), sync.OnceValue(func() string {
		cmd := exec.Command("jq", args...)
		cmd.Stdin = strings.NewReader(input)
		output, _ := cmd.Output()
		return fmt.Sprintf("%d\x00%s\x00", cmd.ProcessState.ExitCode(), output)
	}))
	return once.(func() string)()
}

// forEach runs each case in parallel, on a cluster of its own.
func forEach(t *testing.T, cases map[string]func(*testing.T, *cluster)) {
	t.Parallel()
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, newCluster(t))
		})
	}
}
