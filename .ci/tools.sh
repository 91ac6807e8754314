# Sourced by each step: installs tools on Debian, outside the checkout.
set -euo pipefail

TOOLS=${TILEWRIGHT_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tilewright-ci}
BARE_TARGETS=(thumbv6m-none-eabi thumbv7em-none-eabihf thumbv8m.main-none-eabihf riscv32imac-unknown-none-elf)
# Nothing is compiled twice from nearly the same source, so incremental builds would only cost time.
export CARGO_INCREMENTAL=0
# Code in several units is optimised twice, which takes a third longer.
export CARGO_PROFILE_DEV_CODEGEN_UNITS=1
mkdir -p "$TOOLS/bin"
export PATH=$TOOLS/bin:$PATH

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    # Steps run side by side, and `apt-get update` doesn't wait for its lock.
    flock "$TOOLS/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

need_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt_get update
    apt_get install -y --no-install-recommends "${missing[@]}"
}

# Unpacks the emulators privately, because installing them would remove a newer qemu-utils.
need_qemu() {
    local root=$TOOLS/qemu
    export PATH=$root/usr/bin:$PATH
    (
        flock 9
        [[ -e $root/complete ]] || unpack_qemu "$root"
    ) 9>"$TOOLS/qemu.lock"
}

unpack_qemu() {
    local packages=(qemu-system-arm qemu-system-misc qemu-system-common qemu-system-data qemu-user) root=$1 package
    apt_get update
    need_packages $(apt-cache depends --important "${packages[@]}" | awk '$1 == "Depends:" && $2 ~ /^(lib|zlib)/ { print $2 }')
    mkdir -p "$root"
    (cd "$root" && apt-get -qq -o APT::Sandbox::User=root download "${packages[@]}")
    for package in "$root"/*.deb; do
        dpkg -x "$package" "$root"
        rm "$package"
    done
    touch "$root/complete"
}

# copy_command FOLDER: the tests' build of the command. A build of its own would take minutes, and other steps
# replace the file in the target folder meanwhile.
copy_command() {
    local built
    built=$(cargo test --quiet --locked --workspace --no-run --message-format=json-render-diagnostics |
        grep -oP '"executable":"\K[^"]+/debug/tilewright(?=")')
    cp "$built" "$1/"
}

need_node() {
    command -v node >/dev/null || need_conda node 'nodejs>=20.11'
}

# need_conda NAME PACKAGE...: installs conda-forge's packages into a private folder, and puts it on PATH.
need_conda() {
    local prefix=$TOOLS/$1
    [[ -e $prefix/complete ]] || { micromamba create -qy -p "$prefix" -c conda-forge "${@:2}" >/dev/null && touch "$prefix/complete"; }
    export PATH=$prefix/bin:$PATH
}

# need_crate COMMAND [cargo install arguments]
need_crate() {
    command -v "$1" >/dev/null || cargo install --quiet --debug --locked --root "$TOOLS" "$@"
}

# Puts a private copy of the toolchain on PATH, with the standard library's source and `core` built for
# BARE_TARGETS. Unlike `rustup target add`, this works where only package registries can be reached.
use_cross_toolchain() {
    local version toolchain
    version=$(rustc --version | cut -d' ' -f2)
    toolchain=$TOOLS/rust-$version
    [[ -e $toolchain/complete ]] || build_cross_toolchain "$version" "$toolchain"
    export PATH=$toolchain/bin:$PATH
}

build_cross_toolchain() {
    local version=$1 toolchain=$2 sysroot scratch target
    sysroot=$(rustc --print sysroot)
    scratch=$(mktemp -d)
    rm -rf "$toolchain"
    mkdir -p "$toolchain"
    cp -a "$sysroot"/{bin,lib} "$toolchain/"
    if [[ ! -d $toolchain/lib/rustlib/src ]]; then
        micromamba create -qy -p "$scratch/source" -c conda-forge --no-deps "rust-src=$version" >/dev/null
        cp -a "$scratch/source/lib/rustlib/src" "$toolchain/lib/rustlib/"
    fi

    mkdir -p "$scratch/empty/src"
    printf '[package]\nname = "empty"\nedition = "2024"\n' >"$scratch/empty/Cargo.toml"
    echo '#![no_std]' >"$scratch/empty/src/lib.rs"
    PATH=$toolchain/bin:$PATH RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes \
        cargo build --quiet --release --manifest-path "$scratch/empty/Cargo.toml" --target-dir "$scratch/target" \
        "${BARE_TARGETS[@]/#/--target=}" -Zbuild-std=core -Zbuild-std-features=compiler-builtins-mem
    for target in "${BARE_TARGETS[@]}"; do
        rm -rf "$toolchain/lib/rustlib/$target"
        mkdir -p "$toolchain/lib/rustlib/$target/lib"
        cp "$scratch/target/$target"/release/deps/lib{core,compiler_builtins}-*.{rlib,rmeta} \
            "$toolchain/lib/rustlib/$target/lib/"
    done
    rm -rf "$scratch"
    touch "$toolchain/complete"
}
