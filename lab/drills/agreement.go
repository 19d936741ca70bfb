package drills

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/check"
	"coldstart/internal/check/fixture"
	"coldstart/lab/internal/proc"
)

// tree is one twin of one of the checker's fixtures.
type tree struct {
	name  string
	files fixture.Files
	// fluxSays is part of the message with which Flux should be stuck.
	fluxSays string
	// converges is the checker's verdict.
	converges bool
}

// agreement gives Flux the broken or the repaired twin of every fixture that needs a flag, or no flag, all at once.
// What Flux does must be what the checker predicts, and stay so for a time.
func agreement(s *script, args []string) (string, error) {
	cases, err := fixture.All()
	hold, malformed := time.ParseDuration(args[1])
	var trees []tree
	for _, fault := range cases {
		if fault.FluxSays == "" || fault.FluxFlag != strings.Join(args[2:], "") {
			continue
		}
		t := tree{name: "tree-" + path.Base(fault.Name), files: fault.Broken, fluxSays: fault.FluxSays}
		if args[0] == "repaired" {
			t.files, t.fluxSays = fault.Repaired, "Ready"
		}
		// The checker sees the tree alone, and as it was written.
		dir := path.Join(s.ts.Getenv("WORK"), args[0], t.name)
		written := t.files.Write(dir)
		findings, failed := check.Flux(dir, fixture.Entry)
		t.converges, err = findings.Err() == nil, cmp.Or(err, written, failed)
		trees = append(trees, t)
	}
	if err := cmp.Or(err, malformed); err != nil || trees == nil {
		return "", cmp.Or(err, errors.New("there is no such fixture"))
	}
	revision, err := s.publishTrees(trees)
	if err != nil {
		return "", err
	}
	// Flux's messages come and go as it retries, so each counts once it has been seen.
	seen, disagreed := map[string]bool{}, time.Now()
	var wrong error
	err = proc.Wait(s.ctx, "Flux to agree", 6*time.Minute, func() error {
		proc.Sleep(s.ctx, time.Second)
		objects, err := s.fluxObjects()
		for _, t := range trees {
			converged, messages := objects.of(t.name, revision)
			seen[t.name] = seen[t.name] || strings.Contains(messages, t.fluxSays)
			if converged && !t.converges {
				wrong = fmt.Errorf("%s: the checker reports an error, but Flux converged", t.name)
				return nil
			} else if !converged && (t.converges || !seen[t.name]) {
				err = errors.Join(err, fmt.Errorf("%s: Flux should say %q, but says: %s", t.name, t.fluxSays, messages))
			}
		}
		if err != nil {
			disagreed = time.Now()
		} else if time.Since(disagreed) < hold {
			return errors.New("it has not agreed for long enough")
		}
		return err
	})
	return fmt.Sprint(len(trees), " trees"), cmp.Or(wrong, err)
}

// publishTrees puts the trees side by side in the repository, and starts Flux on each with the script's root.yaml.
func (s *script) publishTrees(trees []tree) (revision string, err error) {
	work := s.ts.Getenv("WORK")
	for name := range s.published {
		err = cmp.Or(err, os.Remove(path.Join(s.Dir, name)))
	}
	s.published = fixture.Files{}
	roots := ""
	for _, t := range trees {
		roots += strings.ReplaceAll(s.ts.ReadFile(work+"/root.yaml"), "TREE", t.name)
		for name, content := range t.files {
			// The checker's own files, and Flux's setup, are not for this cluster's Flux.
			if strings.HasPrefix(name, ".coldstart-") || strings.HasPrefix(name, fixture.Bootstrap) {
				continue
			}
			if file, inEntry := strings.CutPrefix(name, fixture.Entry+"/"); inEntry {
				name = path.Join("entries", t.name, file)
			}
			if _, taken := s.published[name]; taken {
				return "", fmt.Errorf("the fixture %s shares %s with another; rename its folder", t.name, name)
			}
			s.published[name] = strings.ReplaceAll(content, "https://", s.Settings.Mirrors.Charts.Prefix())
		}
	}
	if err := cmp.Or(err, s.published.Write(s.Dir), fixture.Files{"roots.yaml": roots}.Write(work)); err != nil {
		return "", err
	}
	if revision, err = s.lines("publish"); err == nil {
		// While any two Kustomizations form a cycle, a new commit wakes none before its interval.
		_, err = s.lines("kubectl apply --server-side -f "+work+"/roots.yaml",
			"kubectl annotate kustomizations --all --all-namespaces --overwrite reconcile.fluxcd.io/requestedAt="+revision)
	}
	return revision, err
}

// fluxObjects are Kustomizations and HelmReleases.
type fluxObjects []struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Status   struct {
		ObservedGeneration  int64
		LastAppliedRevision string
		Conditions          []metav1.Condition
	}
}

func (s *script) fluxObjects() (fluxObjects, error) {
	var tiers, releases struct{ Items fluxObjects }
	err := cmp.Or(s.Get(s.ctx, "/apis/kustomize.toolkit.fluxcd.io/v1/kustomizations", &tiers), s.Get(s.ctx, "/apis/helm.toolkit.fluxcd.io/v2/helmreleases", &releases))
	return append(tiers.Items, releases.Items...), err
}

// of reports whether a Kustomization and all that descends from it are Ready, and what those that are not say.
func (all fluxObjects) of(name, revision string) (converged bool, messages string) {
	found := false
	for _, o := range all {
		isTier := o.Kind == "Kustomization"
		own := isTier && o.Metadata.Name == name
		if found = found || own; !own && o.Metadata.Labels["kustomize.toolkit.fluxcd.io/name"] != name {
			continue
		}
		ready := cmp.Or(meta.FindStatusCondition(o.Status.Conditions, "Ready"), &metav1.Condition{Message: "it has no status"})
		if isTier && !own {
			_, below := all.of(o.Metadata.Name, revision)
			messages += below
		} else if ready.Status != metav1.ConditionTrue || o.Status.ObservedGeneration != o.Metadata.Generation || isTier && o.Status.LastAppliedRevision != revision {
			messages += "\n  " + o.Metadata.Name + ": " + ready.Message
		}
	}
	return found && messages == "", messages
}
