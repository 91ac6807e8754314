//! `tilewright profile` beside Cachegrind and the clock: `cargo bench -p tilewright --bench profile`.
//!
//! An argument runs only one part:
//!
//! | part | measures | needs |
//! | --- | --- | --- |
//! | `installed` | the binary recorder's counts and speed | `valgrind`, and the programs of `installed.rs` |
//! | `sample` | what `--sample` costs, and how near it comes | three of those programs |
//! | `rebuilt` | the compiled recorder's counts and speed | `valgrind`, Clang, and the network for one crate |
//! | `firmware` | the speed of a profile of firmware, and what the check of DMA costs | Clang and LLD |
//! | `threads` | what a thread that has ended costs | Clang |
//! | `cures` | findings and their predicted gains, on slow programs and their fixes | Clang |
//!
//! Programs are built before they are timed, the contestants take turns, and each keeps its best round.

mod cures;
mod firmware;
#[cfg(binary_recorder)]
mod installed;
#[cfg(binary_recorder)]
mod recount;
mod timing;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use timing::{race, time};

const TILEWRIGHT: &str = env!("CARGO_BIN_EXE_tilewright");
const ROUNDS: usize = 2;
/// Both tools simulate these caches, and an instruction cache like the first.
const CACHES: &str = "--cache size=32K,ways=8,line=64 --cache size=32M,ways=16,line=64";
const CACHEGRIND: &str = "valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=/dev/null --I1=32768,8,64 \
                          --D1=32768,8,64 --LL=33554432,16,64";
const RACED: [&str; 9] = [
    "product.c",
    "stream.c",
    "columns.c",
    "histogram.c",
    "particles.cpp",
    "tree.cpp",
    "sort.rs",
    "hash.rs",
    "deflate.rs",
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs").join(name)
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// The commands that run a program as it is, and instrumented.
struct Built {
    plain: Vec<String>,
    instrumented: Vec<String>,
}

fn build(folder: &Path, name: &str, macros: &str) -> Result<Built> {
    if let Some(stem) = name.strip_suffix(".rs") {
        let manifest = "[package]\nname = 'programs'\nedition = '2024'\n[dependencies]\nminiz_oxide = '0.8'\n\
                        [profile.release]\ncodegen-units = 1\n";
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::create_dir_all(folder.join("src/bin"))?;
        fs::copy(source(name), folder.join("src/bin").join(name))?;
        time(folder, &words(&format!("cargo build --release --target-dir target --bin {stem}")))?;
        let instrumented = words(&format!("cargo run -q --release --bin {stem}"));
        time(folder, &profile("--recorder compiled --quick --timeout 0.01", &instrumented))?;
        return Ok(Built { plain: vec![format!("target/release/{stem}")], instrumented });
    }
    let [plain, instrumented] =
        ["plain", "instrumented"].map(|kind| format!("./{name}{macros}.{kind}").replace(' ', ""));
    let (clang, ours) = if name.ends_with(".c") { ("clang", "cc") } else { ("clang++", "c++") };
    for (compiler, output) in [(vec![clang.into()], &plain), (vec![TILEWRIGHT.into(), ours.into()], &instrumented)] {
        let flags = words(&format!("-O2 -gdwarf-4 -pthread {macros} -o {output}"));
        time(folder, &[compiler, flags, vec![source(name).display().to_string()]].concat())?;
    }
    Ok(Built { plain: vec![plain], instrumented: vec![instrumented] })
}

fn profile(flags: &str, program: &[String]) -> Vec<String> {
    [&[TILEWRIGHT.into()][..], &words(&format!("profile {flags} --")), program].concat()
}

/// Prints the geometric mean and the least of some ratios.
fn summarise(name: &str, ratios: &[f64]) {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("{name}: {mean:.2}×, and {:.2}× at worst", ratios.iter().copied().fold(f64::INFINITY, f64::min));
}

fn rebuilt(folder: &Path) -> Result<()> {
    println!("A speed is Cachegrind's processor time over ours.\nprogram         L1 misses   --quick   default");
    let (mut quick, mut default) = (Vec::new(), Vec::new());
    for name in RACED {
        let Built { plain, instrumented } = build(folder, name, "-DFIXED=0 -DSCALE=5")?;
        let ours = |flags: &str| profile(&format!("--recorder compiled --json{flags}"), &instrumented);
        let runs =
            race(folder, [[words(CACHEGRIND), plain].concat(), ours(&format!(" --quick {CACHES}")), ours("")], ROUNDS)?;
        let misses = serde_json::from_str::<Value>(&runs[1].stdout)?["levels"][0]["misses"].as_f64().unwrap_or(0.0);
        let excess = 100.0 * (misses / runs[0].cachegrind_count("D1  misses:")? - 1.0);
        let speeds = [1, 2].map(|run| runs[0].processor_seconds / runs[run].processor_seconds);
        println!("{name:14} {excess:+9.2}% {:8.2}× {:8.2}×", speeds[0], speeds[1]);
        quick.push(speeds[0]);
        default.push(speeds[1]);
    }
    summarise("--quick", &quick);
    summarise("default", &default);
    Ok(())
}

fn ended_thread(folder: &Path) -> Result<()> {
    let Built { plain, instrumented } = build(folder, "ended_thread.c", "-DSCALE=5")?;
    for (recorder, alone) in [("binary", plain), ("compiled", instrumented)] {
        let after_thread = [alone.clone(), words("thread")].concat();
        for flags in ["--quick", "--json"] {
            let runs = race(folder, [profile(flags, &alone), profile(flags, &after_thread)], 5)?;
            let extra = 100.0 * (runs[1].processor_seconds / runs[0].processor_seconds - 1.0);
            println!("{recorder}, {flags}: a thread that has ended changes the processor time by {extra:+.0}%.");
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let (folder, part) = (tempfile::tempdir()?, std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    let is_asked = |name: &str| part.as_deref().is_none_or(|asked| asked == name);
    #[cfg(binary_recorder)]
    if is_asked("installed") {
        installed::beside_cachegrind(folder.path())?;
    }
    #[cfg(binary_recorder)]
    if is_asked("sample") {
        installed::sampled(folder.path())?;
    }
    if is_asked("rebuilt") {
        rebuilt(folder.path())?;
    }
    if is_asked("firmware") {
        firmware::speed(folder.path())?;
    }
    if is_asked("threads") {
        ended_thread(folder.path())?;
    }
    if is_asked("cures") { cures::against_the_clock(folder.path()) } else { Ok(()) }
}
