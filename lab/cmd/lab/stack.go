package main

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/settings"
	"coldstart/lab/drills"
)

// chooseStack returns the stack to rehearse when the user may have named none.
func chooseStack(project, named string) (string, error) {
	stacks, err := settings.Stacks(project)
	switch {
	case named != "" || err != nil:
		return named, err
	case slices.Contains(stacks, drills.DefaultStack):
		return drills.DefaultStack, nil
	case len(stacks) == 1:
		return stacks[0], nil
	case len(stacks) == 0:
		return "", fmt.Errorf("%s has no stack; make one with `coldstart init`", project)
	}
	return "", fmt.Errorf("name a stack with --stack, or with STACK= for make; the stacks are %s", strings.Join(stacks, ", "))
}

// requireExamples explains why a project that init has cleared runs no drill.
func requireExamples(project, stack string) error {
	stacks, err := settings.Stacks(project)
	if err == nil && !slices.Contains(stacks, stack) {
		err = fmt.Errorf("the drills need the example stack %s and the example apps, which this project does not have; "+
			"run them in a fresh clone of coldstart. To try your own stack, use `make rehearse`", stack)
	}
	return err
}
