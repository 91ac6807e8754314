//! Turns the chosen board's settings, from `configs/BOARD.toml` and `configs/BOARD.x`, into linker arguments, `cfg`
//! options and compile-time constants.

use std::{env, fs, path::PathBuf};

fn main() {
    let Some(board) = setting("TILEWRIGHT_BOARD") else {
        println!("cargo::error=no board is chosen: pass `--config configs/BOARD.toml` to cargo");
        return;
    };
    let counter = setting("TILEWRIGHT_COUNTER").expect("the board's configuration should set TILEWRIGHT_COUNTER");
    let emulated_mhz = setting("TILEWRIGHT_QEMU_COUNTER_MHZ");

    println!("cargo::rustc-check-cfg=cfg(emulated)");
    println!("cargo::rustc-check-cfg=cfg(board, values(any()))");
    println!(r#"cargo::rustc-check-cfg=cfg(counter, values("dwt", "systick", "nrf51-timer", "minstret"))"#);
    println!(r#"cargo::rustc-cfg=board="{board}""#);
    println!(r#"cargo::rustc-cfg=counter="{counter}""#);
    if emulated_mhz.is_some() {
        println!("cargo::rustc-cfg=emulated");
    }

    let map_path = format!("configs/{board}.x");
    println!("cargo::rerun-if-changed={map_path}");
    let map = fs::read_to_string(&map_path).unwrap_or_else(|error| panic!("cannot read {map_path}: {error}"));
    let ram_kib = ram_kib(&map).unwrap_or_else(|| panic!("{map_path} needs a line `RAM : ORIGIN = …, LENGTH = …K`"));
    println!("cargo::rustc-env=TILEWRIGHT_RAM_KIB={ram_kib}");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("memory.x"), map).expect("OUT_DIR should be writable");
    fs::write(out.join("stack.x"), include_str!("stack.x")).expect("OUT_DIR should be writable");
    println!("cargo::rustc-link-search={}", out.display());
    // cortex-m-rt's `link.x` includes `memory.x` by itself, but riscv-rt's does not.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch != "arm") {
        println!("cargo::rustc-link-arg=-Tmemory.x");
    }
    for argument in ["-Tlink.x", "-Tdefmt.x", "-Tstack.x", "--nmagic"] {
        println!("cargo::rustc-link-arg={argument}");
    }
}

/// Reads an environment variable that the board's configuration sets, and rebuilds when it changes.
fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

/// Finds the length of the `RAM` region, in KiB, in the text of a linker script.
fn ram_kib(map: &str) -> Option<usize> {
    let region = map.lines().find(|line| line.split([' ', ':']).find(|word| !word.is_empty()) == Some("RAM"))?;
    region.rsplit('=').next()?.split_once('K')?.0.trim().parse().ok()
}
