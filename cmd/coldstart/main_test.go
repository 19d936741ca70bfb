package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAListIsATableOrJSON(t *testing.T) {
	for asJSON, want := range map[bool]string{false: "NAME  AGAIN\na     a\n", true: `{"names":["a"]}` + "\n"} {
		cmd, out := &cobra.Command{}, &strings.Builder{}
		cmd.SetOut(out)
		cmd.Flags().Bool("json", asJSON, "")
		require.NoError(t, showList(cmd, "names", []string{"a"}, "NAME\tAGAIN", func(name string) string { return name + "\t" + name }))
		assert.Equal(t, want, out.String())
	}
}
