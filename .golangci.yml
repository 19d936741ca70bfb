version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      locale: ""
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
