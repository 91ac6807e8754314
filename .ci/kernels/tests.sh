# Sourced by the steps that build the tests of the tuned kernels in another way.

# Writes a package with those tests alone, so that the library's other development dependencies need no building.
# Sets MANIFEST, and a target folder of its own.
kernel_tests_package() {
    local folder
    folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/kernel-tests")
    MANIFEST=$folder/Cargo.toml
    export CARGO_TARGET_DIR=$folder/target
    mkdir -p "$folder"
    cp Cargo.lock "$folder/"
    cat >"$MANIFEST" <<TOML
[workspace]

[package]
name = "kernel-tests"
edition = "2024"

[[test]]
name = "gemm"
path = "$PWD/host/tests/gemm/main.rs"

[[test]]
name = "views"
path = "$PWD/host/tests/views.rs"

[features]
ndarray = ["dep:ndarray", "tilewright/ndarray"]
nalgebra = ["dep:nalgebra", "tilewright/nalgebra"]

[dependencies]
tilewright = { package = "tilewright-gemm", path = "$PWD/host/gemm", features = ["num-complex", "tilewright-core"] }
tilewright-core = { path = "$PWD/core" }
libc = "*"
nalgebra = { version = "*", default-features = false, features = ["std"], optional = true }
ndarray = { version = "*", default-features = false, optional = true }
num-complex = "*"
proptest = { version = "*", default-features = false, features = ["std"] }
rayon = "*"

[profile.dev]
debug = false
incremental = false

[profile.dev.package.kernel-tests]
opt-level = 1
TOML
}
