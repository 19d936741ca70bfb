package finding

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var awkward = List{
	{Rule: CRDOrder, Severity: Error, Tier: "a", Object: "Pod/b", File: "x,y:z.yaml", Line: 3, Message: "100%\r\n::error::forged\x1b[2J"},
	{Rule: UnreadSource, Severity: Unknown, Message: "unseen"},
}

func TestAnnotationsEscapeWhatWouldEndThem(t *testing.T) {
	require.Equal(t, "::error title=crd-order,file=lab/x%2Cy%3Az.yaml,line=3::100%25%0D%0A::error::forged\x1b[2J\n"+
		"::notice title=unread-source::unseen\n✗ 1 error, 0 warnings, 1 unknown\n", awkward.GitHub("lab"))
}

func TestTextKeepsAFindingOnOneLine(t *testing.T) {
	require.Equal(t, "x,y:z.yaml:3: error: 100%  ::error::forged [2J [crd-order]", awkward[0].String())
}

func TestJSONHasExactlyTheAgreedFields(t *testing.T) {
	require.JSONEq(t, `{"findings": [{"rule": "unread-source", "severity": "unknown", "tier": "", "object": "", "file": "", "message": "unseen"}]}`, awkward[1:].JSON())
	require.JSONEq(t, `{"findings": []}`, List(nil).JSON())
}

func TestOnlyErrorsFailAndTheFailureShowsTheOverride(t *testing.T) {
	require.NoError(t, awkward[1:].Err())
	require.ErrorContains(t, awkward.Err(), `ignore: [{rule: crd-order, tier: "a", object: "Pod/b"}]`)
}
