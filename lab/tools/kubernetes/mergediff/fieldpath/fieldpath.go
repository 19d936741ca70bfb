// Package fieldpath gives v6's names that the provider uses.
package fieldpath

import "sigs.k8s.io/structured-merge-diff/v6/fieldpath"

// A path to a field, and a set of them.
type (
	Path = fieldpath.Path
	Set  = fieldpath.Set
)

// MakePath makes a Path.
var MakePath = fieldpath.MakePath
