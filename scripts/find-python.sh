#!/bin/sh
# Prints the path of the interpreter that .python-version names, and installs one first if a tool here can.
version=$(cat .python-version)
own="$PWD/.python"

offer() {
  "$1" -c "import sys, venv, ensurepip; assert '%d.%d' % sys.version_info[:2] == '$version'; print(sys.executable)" \
    2>/dev/null && exit 0
}

if [ -n "${PYTHON:-}" ]; then
  offer "$PYTHON"
  echo "PYTHON=$PYTHON is not Python $version with venv: name one that is, or leave PYTHON unset." >&2
  exit 1
fi
for candidate in "python$version" python3 python "$own/bin/python"; do
  offer "$candidate"
done
if command -v uv >/dev/null; then
  uv python find --system "$version" >/dev/null 2>&1 || uv python install --quiet "$version" 2>/dev/null
  offer "$(uv python find --system "$version" 2>/dev/null)"
fi
for tool in micromamba mamba conda; do
  command -v "$tool" >/dev/null || continue
  "$tool" create --yes --quiet --prefix "$own" --override-channels --channel conda-forge "python=$version" >/dev/null 2>&1
  offer "$own/bin/python"
done
echo "expunge needs Python $version: install it from python.org, or install uv (pip install uv) and run make again." >&2
exit 1
