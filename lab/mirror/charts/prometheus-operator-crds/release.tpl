{{ .Files.Get "definitions.txt" }}
