// Package kubernetes declares what the provider needs of the SDK's package of this name.
package kubernetes

// UntypedArgs is an object's fields.
type UntypedArgs map[string]any
