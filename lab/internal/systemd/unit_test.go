package systemd

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParseUnit(t *testing.T) {
	unit, err := ParseUnit(`[Unit]
ExecStart=/in/the/wrong/section
[Service]
# Restart=no
Type=notify
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/old
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
[Service]
ExecStart=
ExecStart=/bin/sh -c \
  'echo "a b"'
`)
	require.NoError(t, err)
	require.Equal(t, &Unit{
		Type: "notify", Restart: "always", RestartDelay: 5 * time.Second, KillMode: "control-group", WantedBy: []string{"multi-user.target"},
		Pre:   []Command{{Args: []string{"/sbin/modprobe", "overlay"}, Optional: true}},
		Start: []Command{{Args: []string{"/bin/sh", "-c", `echo "a b"`}}},
	}, unit)
}

func TestParseUnitRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"[Unit]\nExecStart=/bin/true":                "no ExecStart",
		"[Service]\nExecStart=/a\nExecStart=/b":      "more than one ExecStart",
		"[Service]\nExecStart=bin/true":              "absolute path",
		"[Service]\nExecStart=/a 'b":                 "unbalanced",
		"[Service]\nExecStart=/a\nRestart=sometimes": "must be one of",
	} {
		_, err := ParseUnit(text)
		require.ErrorContains(t, err, want)
	}
}

func TestQuotedWordsComeBack(t *testing.T) {
	random, escape := rand.New(rand.NewPCG(3, 4)), strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for range 300 {
		var words, quoted []string
		for range 1 + random.IntN(4) {
			word := make([]byte, random.IntN(6))
			for i := range word {
				word[i] = "a \t'\"\\$"[random.IntN(7)]
			}
			words, quoted = append(words, string(word)), append(quoted, `"`+escape.Replace(string(word))+`"`)
		}
		got, err := splitWords(strings.Join(quoted, " "))
		require.NoError(t, err)
		require.Equal(t, words, got)
	}
}
