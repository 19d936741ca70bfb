# shellcheck shell=bash
# Tells from the journal why k3s does not stay up. It changes nothing.
set -euo pipefail

# exit_causes reads a journal, and prints each distinct reason for which k3s ended, earliest first. The first
# matters most, because later starts may fail on what it left behind. If k3s never ended, it prints the last lines.
exit_causes() {
  awk '
    function report(line) {
      sub(/^time="[^"]*" /, "", line)
      sub(/^[EF][0-9]+ [0-9:.]+ +[0-9]+ /, "", line)
      if (line != "" && !seen[line]++ && ++reported <= 8) print line
    }
    # systemd says that a start has ended. The kubelet and the guard of the unit end one with no fatal line.
    /Starting k3s(-agent)?\.service|k3s(-agent)?\.service: (Main process|Control process|Failed|Deactivated|Scheduled)/ {
      if (!explained) report(error != "" ? error : plain)
      explained = 0; error = plain = ""
      next
    }
    /Stopp(ed|ing) k3s/ { explained = 1; next }
    { lines[++count % 10] = $0 }
    /level=fatal|"level":"(fatal|panic)"|Shutdown request received: |^panic: / { report($0); explained = 1; next }
    /level=error|^[EF][0-9]+ |^Error: / { error = $0; next }
    !/^(time=|[IW][0-9]+ |[{]|Started |Failed to start k3s|k3s(-agent)?\.service: )/ { plain = $0 }
    END { if (!reported) for (i = count - 9; i <= count; i++) if (i > 0) print lines[i % 10] }'
}

# k3s_failures UNIT [SINCE] does so for this boot, or from a time in seconds since 1970.
# The journal may quote the configuration, so the secrets in that are masked.
k3s_failures() {
  local text secret span=(--boot --lines 5000)
  [[ -z ${2:-} ]] || span=(--since "@$2")
  text=$(journalctl --unit "$1" "${span[@]}" --output cat --no-pager 2>&1 | exit_causes) || true
  while read -r secret; do
    [[ -z $secret ]] || text=${text//"$secret"/[secret]}
  done < <(sed -nE 's/^ *[a-z0-9-]*(token|key|password): ["'\'']?([^"'\'']*).*/\2/p' /etc/rancher/k3s/{config,registries}.yaml 2>/dev/null)
  cut -c1-1000 <<<"$text"
}
