#!/bin/sh
# Creates or updates .venv/: with micromamba, mamba or conda if one is there, else with venv.
# Its argument is the extra to install, `dev` by default.
# ENV_TOOL=micromamba|mamba|conda|venv makes the choice by hand.
set -eu
cd "$(dirname "$0")/.."
prefix="$PWD/.venv"
extra="${1:-dev}"
log="$PWD/out/setup.log"

fail() {
    echo "error: $1" >&2
    exit 2
}

logged() {
    "$@" >>"$log" 2>&1 && return
    tail -n 20 "$log" >&2
    fail "Set-up failed; the whole log is $log. Check the network and run make again."
}

find_conda() {
    # These tools are often shell functions, which a script cannot see. Their variables it can.
    for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
        if [ -n "$tool" ] && command -v "$tool" >/dev/null; then
            echo "$tool"
            return
        fi
    done
    echo venv
}

find_python() {
    for python in python3.11 python3.12 python3.13 python3.14 python3; do
        version="$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)" ||
            continue
        case "$version" in 3.1[1-4])
            echo "$python"
            return
            ;;
        esac
    done
    fail "Set-up needs conda or Python 3.11 to 3.14, and found Python ${version:-nowhere}. Install micromamba."
}

# uv is several times quicker. It does not read pip's settings, so behind a mirror it may fail.
# Python compiles the few modules that it needs once, but under PYTHONDONTWRITEBYTECODE every time.
install_project() {
    logged "$prefix/bin/python" -m pip install --constraint constraints.txt uv
    "$prefix/bin/uv" pip install --python "$prefix/bin/python" --system-certs \
        ${PYTHONDONTWRITEBYTECODE:+--compile-bytecode} \
        --constraint constraints.txt --editable ".[$extra]" >>"$log" 2>&1 ||
        logged "$prefix/bin/python" -m pip install --constraint constraints.txt --editable ".[$extra]"
    logged "$prefix/bin/python" -m compileall -q cookbook
}

# A wheel such as onnxruntime would load the system's libstdc++, which may be too old for torch.
load_own_libstdcxx_first() {
    [ -e "$prefix/lib/libstdc++.so.6" ] || return 0
    packages="$("$prefix/bin/python" -c 'import site; print(site.getsitepackages()[0])')"
    echo 'import ctypes, sys; ctypes.CDLL(sys.prefix + "/lib/libstdc++.so.6")' >"$packages/libstdcxx.pth"
}

case "$(uname -sm)" in
"Linux x86_64" | "Linux aarch64" | "Darwin arm64") ;;
*) fail "$(uname -sm) is not supported: ONNX Runtime has no wheel for it. Use 64-bit Linux, or macOS on Apple silicon." ;;
esac

compiler="${CC:-cc}"
command -v "${compiler%% *}" >/dev/null ||
    fail "The search kernel needs a C compiler: apt install build-essential, or xcode-select --install."

mkdir -p out
: >"$log"
tool="${ENV_TOOL:-$(find_conda)}"

# A conda environment is made anew when its recipe changes, or when making it was cut short.
if [ -d "$prefix/conda-meta" ] && ! cmp -s environment.yml "$prefix/environment.yml"; then
    rm -rf "$prefix"
fi

if "$prefix/bin/python" -m pip --version >/dev/null 2>&1; then
    echo "Updating .venv/ (log: out/setup.log)" >&2
elif [ "$tool" = venv ]; then
    python="$(find_python)"
    echo "Creating .venv/ with $python, which takes a few minutes (log: out/setup.log)" >&2
    logged "$python" -m venv "$prefix"
else
    echo "Creating .venv/ with $tool, which takes a few minutes (log: out/setup.log)" >&2
    # Without the pip section at its end, which install_project does more quickly.
    sed '/^  - pip:$/,$d' environment.yml >out/conda.yml
    logged "$tool" env create --yes --prefix "$prefix" --file out/conda.yml
    cp environment.yml "$prefix/environment.yml"
fi
load_own_libstdcxx_first
install_project
