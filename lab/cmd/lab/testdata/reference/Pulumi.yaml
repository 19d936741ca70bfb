name: reference
runtime: go
