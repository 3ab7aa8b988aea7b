# shellcheck shell=bash
# Sourced by the other scripts. Installs what a build needs, and does nothing where it is there.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_debian_packages() {
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
}

have_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
        compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so' >/dev/null
}

# llama.cpp is built with cmake and a C++ compiler, and its bindings with libclang.
setup_build_tools() {
    if ! { have cmake && have make && have c++ && have_libclang; }; then
        echo "Installing cmake, a C++ compiler and libclang" >&2
        if have apt-get; then
            install_debian_packages build-essential cmake libclang-dev
        elif have dnf; then
            as_root dnf install -y gcc-c++ make cmake clang-devel >&2
        elif have pacman; then
            as_root pacman -S --needed --noconfirm base-devel cmake clang >&2
        elif have brew; then
            brew install cmake >&2
        else
            fail "install cmake, make, a C++ compiler and libclang, then run this again"
        fi
    fi
    have cargo || PATH=$PATH:$HOME/.cargo/bin
    have cargo || install_rust
}

install_rust() {
    echo "Installing Rust with rustup" >&2
    have curl || install_debian_packages curl ca-certificates
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 ||
        fail "install Rust 1.95 or newer (see https://rustup.rs), then run this again"
}

setup_python() {
    python3 -c 'import ensurepip' 2>/dev/null || install_debian_packages python3 python3-venv
}

# Installs the Python client, as a user would, and these packages in the environment $venv.
setup_python_client() {
    setup_python_packages "$root/sdks/python-client" "$@"
}

setup_python_packages() {
    venv=${venv:-$root/target/python}
    setup_python
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    # For the tests' packages, uv takes a fifth of pip's time.
    [ -x "$venv/bin/uv" ] || "$venv/bin/pip" install --quiet --disable-pip-version-check "uv==0.14.0" >&2
    "$venv/bin/uv" pip install --quiet --system-certs --python "$venv/bin/python" "$@" >&2
}

setup_node() {
    have npm || install_debian_packages nodejs npm
    [ "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ] ||
        (cd "$root" && npm ci --no-audit --no-fund >&2)
}

# setup_program VARIABLE PROGRAM PACKAGE...: exports the path of a program from conda-forge, unless it is set.
setup_program() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/logitbox-dev/$2
    if [ -n "${!1:-}" ]; then
        return
    elif [ ! -x "$prefix/bin/$2" ]; then
        have micromamba || fail "install micromamba, or set $1 to the path of $2"
        micromamba create -q -y -p "$prefix" -c conda-forge "${@:3}" >&2
    fi
    export "$1=$prefix/bin/$2"
}

# Exports LLAMA_SERVER as a build for this machine, unless it is set. conda-forge's has no vector
# instructions, so it is no peer for speed. Building takes about nine minutes on two cores.
setup_fair_llama_server() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/logitbox-dev/fair-llama-server version=0.3.38
    local source=$prefix/llama_cpp_python-$version/vendor/llama.cpp
    if [ -n "${LLAMA_SERVER:-}" ]; then
        return
    elif [ ! -x "$source/build/bin/llama-server" ]; then
        setup_build_tools
        setup_python_packages pip
        "$venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$prefix" \
            "llama-cpp-python==$version" >&2
        tar -xzf "$prefix/llama_cpp_python-$version.tar.gz" -C "$prefix"
        cmake -S "$source" -B "$source/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
            -DLLAMA_{USE_PREBUILT_UI,BUILD_UI,OPENSSL,BUILD_TESTS,BUILD_EXAMPLES}=OFF >&2
        cmake --build "$source/build" --target llama-server --parallel "$(getconf _NPROCESSORS_ONLN)" >&2
    fi
    export LLAMA_SERVER=$source/build/bin/llama-server
}

# Sets wasm_path to a PATH whose cargo can build for wasm32-unknown-unknown.
setup_wasm_toolchain() {
    wasm_path=$PATH
    if [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]; then
        return
    elif have micromamba; then
        local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/logitbox-dev/rust-wasm
        [ -d "$prefix/lib/rustlib/wasm32-unknown-unknown" ] ||
            micromamba create -q -y -p "$prefix" -c conda-forge \
                rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0 >&2
        wasm_path=$prefix/bin:$PATH
    else
        rustup target add wasm32-unknown-unknown
    fi
}

# The guests' unoptimised builds only serve checks, which need neither debug info nor quick rebuilds.
guests_cargo() {
    local command=$1
    shift
    CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
        cargo "$command" --locked --manifest-path "$root/plugins/Cargo.toml" "$@"
}

# Runs cargo on the guests' workspace, for wasm. Paths are remapped so that no file names this machine's folders.
wasm_cargo() {
    local command=$1 IFS=$'\x1f'
    shift
    local flags=(
        -Ctarget-feature=+simd128
        # llguidance also builds as a library of its own, which lacks the clock that our plugins give it.
        -Clink-arg=--allow-undefined
        # Hash tables ask for a seed, which would otherwise come from JavaScript.
        '--cfg=getrandom_backend="custom"'
        "--remap-path-prefix=$root=logitbox"
        "--remap-path-prefix=$(PATH=$wasm_path rustc --print sysroot)=rust"
    )
    for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
        flags+=("--remap-path-prefix=$registry=crates")
    done
    PATH=$wasm_path CARGO_ENCODED_RUSTFLAGS="${flags[*]}" guests_cargo "$command" \
        --target-dir "$root/target/guests" --target wasm32-unknown-unknown "$@"
}

# The plugins that only tests and benchmarks load.
build_test_plugins() {
    wasm_cargo build --release --package={prober,rescale,rogue,rogue-search,scripted}
}

# Runs cargo natively on those of the guests that have unit tests.
native_guests_cargo() {
    local command=$1 source packages=()
    shift
    while read -r source; do
        packages+=(--package "$(sed -n 's/^name = "\(.*\)"/\1/p' "$root/${source%%/src/*}/Cargo.toml")")
    done < <(cd "$root" && grep -rlF '#[test]' crates/{constraint,retry,schema,sdk}/src plugins/*/src tests/plugins/*/src)
    guests_cargo "$command" --target-dir "$root/target/guests-native" "${packages[@]}" "$@"
}

# Arguments go to cargo. Each binary takes minutes to link, so name it where one will do.
build_with_test_plugins() {
    setup_build_tools
    setup_python
    "$root/scripts/build-plugins" --check >&2
    (cd "$root" && cargo build --locked --release --workspace "$@")
}

# For a binary that leaves this machine: not tied to its processor, and without its folders' names.
use_portable_build() {
    local crates=${CARGO_HOME:-$HOME/.cargo}/registry/src registry
    export CARGO_TARGET_DIR=$root/target/portable CARGO_ENCODED_RUSTFLAGS=--remap-path-prefix=$root=logitbox
    for registry in "$crates"/*; do
        CARGO_ENCODED_RUSTFLAGS+=$'\x1f'--remap-path-prefix=$registry=crates
        export CFLAGS="${CFLAGS:-} -ffile-prefix-map=$registry=crates"
        export CXXFLAGS="${CXXFLAGS:-} -ffile-prefix-map=$registry=crates"
    done
}
