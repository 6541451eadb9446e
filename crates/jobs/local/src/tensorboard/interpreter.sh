# Runs the code in $0 with the Python that the program $1 would run with.
program=$(command -v "$1") || { echo "error: $1: command not found" >&2; exit 127; }
shift
{ read -r first; read -r second; } <"$program"
case $first in '#!'*python*) exec ${first#??} -c "$0" "$@" ;; esac
# Installers write this where the interpreter's path is long or has spaces.
case $second in "'''exec' "*) exec /bin/sh -c "${second%\"\$0\"*}"' "$@"' "$program" -c "$0" "$@" ;; esac
[ -x "${program%/*}/python3" ] && exec "${program%/*}/python3" -c "$0" "$@"
exec python3 -c "$0" "$@"
