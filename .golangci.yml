version: "2"
run:
  build-tags: [realtools]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    # The layers of CONTRIBUTING.md.
    depguard:
      rules:
        components:
          list-mode: lax
          files: ["${config-path}/components/**"]
          deny:
            - {pkg: coldstart/internal, desc: &down "imports run from stacks to internal to components"}
            - {pkg: coldstart/stacks, desc: *down}
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**"]
          deny:
            - {pkg: coldstart/stacks, desc: *down}
        without-pulumi:
          list-mode: lax
          files: ["!$test", "${config-path}/{cmd,internal}/**", "${config-path}/components/{fluxspec,record,shell}/**"]
          deny:
            - {pkg: github.com/pulumi/, desc: &sdk "the command does not link Pulumi's SDKs; use components/record or internal/run"}
            - {pkg: coldstart/components, desc: *sdk}
            - {pkg: coldstart/stacks, desc: *sdk}
          allow: [coldstart/components/fluxspec, coldstart/components/record, coldstart/components/shell]
        pure-planner:
          list-mode: strict
          files: ["!$test", "${config-path}/internal/plan/**"]
          allow: [$gostd, golang.org/x/mod/semver, coldstart/components/record, coldstart/components/shell, coldstart/internal/finding,
            coldstart/internal/pve, coldstart/internal/settings, coldstart/internal/tiers]
          deny:
            - {pkg: net/http, desc: &pure "the planner is given what internal/observe has read"}
            - {pkg: os, desc: *pure}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
