package finding

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var awkward = List{
	{Rule: CRDOrder, Severity: Error, Tier: "a", Object: "Pod/b", File: "x,y:z.yaml", Line: 3, Message: "100%\r\n::error::forged\x1b[2J"},
	{Rule: UnreadSource, Severity: Unknown, Message: "unseen"},
}

func TestAnnotationsEscapeWhatWouldEndThem(t *testing.T) {
	var b strings.Builder
	require.NoError(t, awkward.WriteGitHub(&b, "lab"))
	require.Equal(t, "::error title=crd-order,file=lab/x%2Cy%3Az.yaml,line=3::100%25%0D%0A::error::forged\x1b[2J\n"+
		"::notice title=unread-source::unseen\n✗ 1 error, 0 warnings, 1 unknown\n", b.String())
}

func TestTextKeepsAFindingOnOneLine(t *testing.T) {
	require.Equal(t, "x,y:z.yaml:3: error: 100%  ::error::forged [2J [crd-order]", awkward[0].String())
}

func TestJSONHasExactlyTheAgreedFields(t *testing.T) {
	var b strings.Builder
	require.NoError(t, awkward[1:].WriteJSON(&b))
	require.JSONEq(t, `{"findings": [{"rule": "unread-source", "severity": "unknown", "tier": "", "object": "", "file": "", "message": "unseen"}]}`, b.String())
	b.Reset()
	require.NoError(t, List(nil).WriteJSON(&b))
	require.JSONEq(t, `{"findings": []}`, b.String())
}

func TestOnlyErrorsFailAndTheFailureShowsTheOverride(t *testing.T) {
	require.NoError(t, awkward[1:].Err())
	require.ErrorContains(t, awkward.Err(), `ignore: [{rule: crd-order, tier: "a", object: "Pod/b"}]`)
}
