package drills

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"coldstart/lab/cluster"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/machine"
)

// The commands and wrappers of a script, beside testscript's own and those of commands.sh. NODES is one name, or several with commas.
var (
	commands map[string]command
	wrappers map[string]wrapper
)

func init() {
	commands = map[string]command{
		// What an owner does.
		"set":       set,       // set KEY=YAML...: edits the stack file
		"undo":      undo,      // takes the last set back
		"pulumi":    pulumiCLI, // pulumi ARG...: with --yes and --skip-preview where they apply
		"coldstart": func(s *script, args []string) (string, error) { return s.Coldstart(s.ctx, args...) },
		"connect":   func(s *script, _ []string) (string, error) { return "", s.Connect(s.ctx) },
		"converge":  converge, // pulumi up, connect and tiers, and leaves the witness that intact looks for
		"push":      func(s *script, _ []string) (string, error) { return "", s.Push(s.ctx, "An edit") },
		"publish":   publish, // coldstart apps and push. It prints the revision, once Flux has fetched it
		"deploy":    func(s *script, _ []string) (string, error) { return s.lines("publish", "tiers") },
		"on":        on,       // on NODES SHELL: runs as root on each console
		"export":    export,   // export NAME [VALUE]: sets a variable, or unsets it, also for the drills that follow
		"age-key":   ageKey,   // age-key FILE: makes a key, and prints its recipient
		"practise":  practise, // practise PURPOSE [INPUT]: types what the lab's shell suggests for it
		"workflow":  workflow, // workflow FOLDER FILE JOB [STACK]: runs a job's steps, as a forge would
		"take-over": takeOver, // take-over [restarts]: previews and updates, and allows only the restarts that the plan names

		// What befalls a cluster.
		"when":         func(s *script, args []string) (string, error) { s.hook = args; return "", nil }, // when RESOURCE LINE...: for the next pulumi
		"machine":      tamper,                                                                           // machine NODE partition|heal|new-host-key|blank-disk|disk
		"occupy":       occupy,                                                                           // occupy [ADDRESS]: a stranger's machine takes it, or leaves
		"offline":      offline,                                                                          // offline [git] [charts]: the others come back
		"serve-k3s":    serveK3s,                                                                         // serve-k3s VERSION [SHELL]: the release runs SHELL first
		"deploy-keys":  deployKeys,                                                                       // deploy-keys FILE...: the git server takes these keys and no others
		"s3":           s3,                                                                               // s3 get|put KEY FILE
		"proxmox":      proxmoxEvent,                                                                     // proxmox EVENT ARG...: see proxmoxEvent
		"certificates": certificates,                                                                     // certificates [DAYS]: makes k3s's end in DAYS; without, requires a year
		"debian":       debianCommand,

		// What must be true.
		"says":     func(s *script, args []string) (string, error) { return s.said, s.says(args) }, // says PHRASE...: of the last command
		"secret":   secret,                                                                         // secret TEXT...: must appear in no log
		"no-leaks": func(s *script, _ []string) (string, error) { _, err := s.FindLeaks(); return "", err },
		"api":      func(s *script, _ []string) (string, error) { return "", s.Ping(s.ctx) },
		"tiers":    func(s *script, args []string) (string, error) { return "", s.AwaitTiers(s.ctx, args...) }, // tiers [NAME...]: waits for them
		"platform": platform,                                                                                   // platform [NAME [LIMIT]]: the rehearsal's checks, or those with NAME in theirs
		"vip":      vip,                                                                                        // prints the one holder
		"vm":       vm,                                                                                         // vm NODES FIELD...: prints options and facts
		"machines": machines,                                                                                   // prints what changes when a VM is made or restarted, k3s stops or a Node goes
		"members":  members,                                                                                    // etcd, the Nodes and the VMs are the stack's
		"settled": func(s *script, _ []string) (string, error) {
			return s.lines("members", "pulumi preview --expect-no-changes")
		},
		"intact":           intact,     // settled, in the same etcd cluster, and what was written at the start is there
		"snapshot":         snapshot,   // saves one as $SNAPSHOT, between two writes
		"rewound":          rewound,    // settled, and back at that snapshot, with no container left from before
		"expect":           expect,     // expect RULE OBJECT PHRASE: a finding of the next doctor
		"doctor":           doctor,     // doctor [RULE...]: finds exactly what is expected, apart from these rules
		"privileges":       privileges, // privileges PREPARE VERB...: each stage needs the README's role, and all of it
		"up-past-disk-gap": func(s *script, _ []string) (string, error) { return s.pastDiskGap("up") },
		"agreement":        agreement, // agreement broken|repaired HOLD [FLAG]: Flux does with the fixtures what the checker says

		// Packets, on real Cilium. See place for FROM; TO is PROTOCOL/ADDRESS:PORT.
		"reaches":        func(s *script, args []string) (string, error) { return "", s.callAll(args, true) },  // reaches FROM TO...
		"misses":         func(s *script, args []string) (string, error) { return "", s.callAll(args, false) }, // misses FROM TO...: they are dropped
		"seen-as":        seenAs,                                                                               // seen-as FROM TO: prints the address that the listener sees
		"listen":         listen,                                                                               // listen FROM TO
		"app-calls":      appCalls,                                                                             // every app calls every other, and all around it
		"platform-calls": platformCalls,                                                                        // platform-calls with|without: of the policies
		"outside":        watchOutside,                                                                         // outside watch|send|sources: what the outside sees of pods
	}
	wrappers = map[string]wrapper{
		"await":       await,      // await [LIMIT] LINE: until it holds
		"let":         let,        // let NAME LINE: $NAME is what it prints
		"same":        same,       // same NAME...: that line prints the same again
		"changed":     changed,    // changed NAME...: none of its output's lines is the same
		"kept":        kept,       // kept NAME: all of them are still there
		"sparing":     sparing,    // it leaves machines the same
		"refused":     refused,    // it fails, and leaves machines and the state the same
		"rebuilding":  rebuilding, // rebuilding NODE LINE: it gives the node a new VM
		"keeping-vip": keepingVIP, // the VIP is never silent for longer than an unplanned loss may take
		"rolling":     rolling,    // keeping-vip, and servers go down one at a time, each after it has handed the VIP over
	}
}

func set(s *script, edits []string) (string, error) {
	file, err := os.ReadFile(s.StackFile())
	s.earlier = append(s.earlier, file)
	return "", cmp.Or(err, s.EditStack(edits...))
}

func undo(s *script, _ []string) (string, error) {
	file := s.earlier[len(s.earlier)-1]
	s.earlier = s.earlier[:len(s.earlier)-1]
	return "", os.WriteFile(s.StackFile(), file, 0o644)
}

// pulumiCLI runs the line of an earlier when, as the resource begins to be made or updated. The line "interrupt" kills Pulumi.
func pulumiCLI(s *script, args []string) (string, error) {
	ctx, kill := context.WithCancel(s.ctx)
	defer kill()
	hook := s.hook
	var hookErr error
	said, err := s.Watch(ctx, func(line string) {
		if s.hook == nil || !strings.Contains(line, hook[0]+" creating") && !strings.Contains(line, hook[0]+" updating") {
			return
		}
		if s.hook = nil; hook[1] == "interrupt" {
			time.AfterFunc(300*time.Millisecond, kill)
		} else {
			hookErr = s.do(hook[1:]...)
		}
	}, args...)
	if s.hook != nil || hookErr != nil {
		s.ts.Fatalf("%s never happened, or failed: %v\n%v", hook, hookErr, err)
	}
	return said, err
}

func converge(s *script, _ []string) (string, error) {
	if err := s.Converge(s.ctx); err != nil || s.witness.uid != "" {
		return "", err
	}
	return "", s.leaveWitness()
}

func publish(s *script, _ []string) (string, error) {
	return s.lines("coldstart apps", "push", "reconcile gitrepository/flux-system",
		"kubectl get -n flux-system gitrepository/flux-system -o jsonpath={.status.artifact.revision}")
}

// each joins what do prints for each of some nodes.
func each(nodes string, do func(string) (string, error)) (string, error) {
	var all []string
	for node := range strings.SplitSeq(nodes, ",") {
		said, err := do(node)
		if err != nil {
			return "", fmt.Errorf("%s: %w", node, err)
		}
		all = append(all, strings.TrimSpace(said))
	}
	return strings.Join(all, "\n"), nil
}

func on(s *script, args []string) (string, error) {
	return each(args[0], func(node string) (string, error) {
		return s.Exec(node, append([]string{"bash", "-ec", args[1], "drill"}, args[2:]...)...)
	})
}

func export(s *script, args []string) (string, error) {
	if len(args) == 1 {
		return "", os.Unsetenv(args[0])
	}
	return "", s.export(args[0], args[1])
}

func ageKey(_ *script, args []string) (string, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	return key.Recipient().String(), os.WriteFile(args[0], []byte(key.String()+"\n"), 0o600)
}

func practise(s *script, args []string) (string, error) {
	for _, exercise := range s.Exercises() {
		if strings.HasPrefix(exercise.Purpose, args[0]) {
			return shell(s, append([]string{"sh", `echo "$@" | { ` + exercise.Command + `; } 2>&1`}, args[1:]...))
		}
	}
	return "", fmt.Errorf("the shell suggests nothing for %q", args[0])
}

func tamper(s *script, args []string) (string, error) {
	m, err := s.Machine(args[0])
	switch {
	case err != nil:
	case args[1] == "partition" || args[1] == "heal":
		err = m.Isolate(args[1] == "partition")
	case args[1] == "new-host-key":
		err = m.NewHostKey()
	case args[1] == "blank-disk":
		err = m.SetDisks([]machine.Disk{{Slot: 1, Serial: "data", GiB: 100}})
	case args[1] == "disk":
		return m.Path(), nil
	default:
		err = errors.New("a machine can partition, heal, get a new-host-key or a blank-disk, and show its disk")
	}
	return "", err
}

func occupy(s *script, args []string) (string, error) {
	if len(args) == 0 {
		return "", s.stranger.Delete()
	}
	address, err := netip.ParseAddr(args[0])
	if err == nil {
		s.stranger, err = s.Occupy(address)
	}
	return "", err
}

func offline(s *script, args []string) (string, error) {
	s.Git.SetOffline(slices.Contains(args, "git"))
	s.ChartsOffline.Store(slices.Contains(args, "charts"))
	return "", nil
}

func serveK3s(s *script, args []string) (string, error) {
	s.ServeK3s(args[0], bytes.Replace(k3s.Binary(args[0]), []byte("\n"), []byte("\n"+strings.Join(args[1:], " ")+"\n"), 1))
	return "", nil
}

func deployKeys(s *script, files []string) (string, error) {
	var keys []string
	for _, file := range files {
		keys = append(keys, s.ts.ReadFile(file))
	}
	return "", s.Git.SetDeployKeys(keys...)
}

func s3(s *script, args []string) (string, error) {
	if args[0] == "put" {
		return "", s.Bucket.Put(s.ctx, args[1], strings.NewReader(s.ts.ReadFile(args[2])))
	}
	var content bytes.Buffer
	return "", cmp.Or(s.Bucket.Get(s.ctx, args[1], &content), os.WriteFile(args[2], content.Bytes(), 0o600))
}

func secret(s *script, texts []string) (string, error) {
	for _, text := range texts {
		s.Mark("a secret of the drill", text)
	}
	return "", nil
}

func platform(s *script, args []string) (said string, _ error) {
	args = append(args, "", "")
	limit, malformed := time.ParseDuration(cmp.Or(args[1], "10m"))
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	config, err := s.Config()
	for _, check := range cluster.Checks(s.ClusterDir(), s.Settings) {
		if err == nil && strings.Contains(check.Name, args[0]) {
			var detail string
			detail, err = check.Run(ctx, config)
			said += check.Name + ": " + detail + "\n"
		}
	}
	if said == "" {
		s.ts.Fatalf("no check of the platform is called %q: %v", args[0], err)
	}
	return said, cmp.Or(malformed, err)
}
