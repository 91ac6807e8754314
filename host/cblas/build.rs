//! Keeps the library in memory after `dlclose`, as its idle threads are still running its code.

fn main() {
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // macOS never unloads a library that has thread-local variables, and its linker has no such flag.
    if target("FAMILY") == "unix" && target("VENDOR") != "apple" {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
