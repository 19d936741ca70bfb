version: "2"
run:
  build-tags: [realtools]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    # The layers of CONTRIBUTING.md. A package imports only from its own layer and those below it.
    depguard:
      rules:
        plain-data:
          list-mode: lax
          files:
            - "!$test"
            - ${config-path}/internal/{finding,fluxtext,record,strictyaml}/**
            - ${config-path}/{components/fluxspec,stacks/settings,stacks/tiers}/**
          deny: &pure
            - {pkg: coldstart/, desc: that package is in a higher layer}
            - {pkg: github.com/pulumi/, desc: only components and stacks use Pulumi}
            - {pkg: net/http, desc: the network is for the adapters}
            - {pkg: os/exec, desc: programs are run by internal/cli}
          allow:
            - coldstart/components/fluxspec
            - coldstart/internal/finding
            - coldstart/internal/fluxtext
            - coldstart/internal/record
            - coldstart/internal/strictyaml
            - coldstart/stacks/
        logic:
          list-mode: lax
          files:
            - "!$test"
            - ${config-path}/internal/{atomicfile,catalog,check,preflight,secrets/needs,shell}/**
            - "!${config-path}/internal/check/{bench,diff}/**"
          deny: *pure
          allow:
            - coldstart/components/fluxspec
            - coldstart/internal/atomicfile
            - coldstart/internal/catalog
            - coldstart/internal/check
            - coldstart/internal/finding
            - coldstart/internal/fluxtext
            - coldstart/internal/preflight
            - coldstart/internal/record
            - coldstart/internal/secrets/needs
            - coldstart/internal/shell
            - coldstart/internal/strictyaml
            - coldstart/stacks/
        below-the-command:
          list-mode: lax
          files:
            - "!$test"
            - ${config-path}/{components,internal,stacks}/**
            - "!${config-path}/internal/{charts,check/bench,check/diff,cmd,doctor,kit,recovery,rotate,scaffold,upgrade}/**"
          deny:
            - {pkg: coldstart/internal/check/diff, desc: &command that package belongs to the command}
            - {pkg: coldstart/internal/charts, desc: *command}
            - {pkg: helm.sh/, desc: only internal/charts uses Helm}
            - {pkg: coldstart/internal/doctor, desc: *command}
            - {pkg: coldstart/internal/kit, desc: *command}
            - {pkg: coldstart/internal/recovery, desc: *command}
            - {pkg: coldstart/internal/rotate, desc: *command}
            - {pkg: coldstart/internal/scaffold, desc: *command}
            - {pkg: coldstart/internal/upgrade, desc: *command}
        without-pulumi:
          list-mode: lax
          files: ["!$test", "${config-path}/{cmd,internal}/**"]
          deny:
            - {pkg: github.com/pulumi/, desc: &sdk "the command does not link Pulumi's SDKs; use internal/record or internal/cli"}
            - {pkg: coldstart/components, desc: *sdk}
            - {pkg: coldstart/stacks, desc: *sdk}
          allow: [coldstart/components/fluxspec, coldstart/stacks/]
        components:
          list-mode: lax
          files: ["!$test", "${config-path}/components/**"]
          deny:
            - {pkg: coldstart/stacks, desc: "a component takes arguments, and never reads settings"}
        one-runner:
          list-mode: lax
          files: ["!$test", "${config-path}/{cmd,internal,stacks}/**", "!${config-path}/internal/{check/bench,cli}/**"]
          deny:
            - {pkg: os/exec, desc: programs are run by internal/cli}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
