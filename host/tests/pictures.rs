//! `--html` and `--svg` as files. What the pages show is tested in a browser, in `tests/browser`.

#![cfg(feature = "cli")]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::{TempDir, tempdir};

const CACHE: &str = "--cache size=1K,ways=2,line=32";

fn tilewright(folder: &TempDir, words: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_tilewright")).args(words.split(' ')).current_dir(folder).output().unwrap()
}

fn printed(folder: &TempDir, words: &str) -> String {
    let output = tilewright(folder, words);
    assert_eq!((String::from_utf8_lossy(&output.stderr).as_ref(), output.status.code()), ("", Some(0)), "{words}");
    String::from_utf8(output.stdout).unwrap()
}

fn page(folder: &TempDir, words: &str) -> String {
    printed(folder, &format!("{words} --html page.html"));
    fs::read_to_string(folder.path().join("page.html")).unwrap()
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn pictures_change_nothing_that_is_printed() {
    let folder = tempdir().unwrap();
    printed(&folder, &format!("sim transpose --shape 32 --kernel row_major {CACHE} --emit-trace run.xdin"));
    let mut commands: Vec<String> =
        ["sim matmul --shape 5", "sweep matmul --shape 8 --vary tile=1..4"].map(From::from).into();
    for study in ["", " --classify", " --reuse", " --optimal"] {
        commands.extend(["sim matmul --shape 16", "replay run.xdin"].map(|start| format!("{start} {CACHE}{study}")));
    }
    for words in commands.iter().flat_map(|words| [words.clone(), format!("{words} --json")]) {
        assert_eq!(printed(&folder, &format!("{words} --html page.html --svg charts")), printed(&folder, &words));
    }
}

#[test]
fn each_chart_gets_a_file_and_the_page_may_lie_among_them() {
    let folder = tempdir().unwrap();
    printed(
        &folder,
        &format!("sim transpose --shape 32 --kernel tiled {CACHE} --svg new/out --html new/out/index.html"),
    );
    assert_eq!(
        file_names(&folder.path().join("new/out")),
        [
            "classes-by-data-l1.svg",
            "classes-l1.svg",
            "index.html",
            "miss-curves.svg",
            "operands-tiled-l1.svg",
            "sets-l1.svg",
            "traffic-l1.svg"
        ]
    );
}

#[test]
fn a_bad_path_is_refused_before_the_work() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    // Each would take most of an hour.
    for command in ["sim matmul --shape 7000", "sweep matmul --shape 7000 --vary pad=0"] {
        for (flag, path) in [("--html", "absent/page.html"), ("--html", "."), ("--svg", "file"), ("--svg", "file/in")] {
            let output = tilewright(&folder, &format!("{command} --kernel untiled {CACHE} {flag} {path}"));
            assert_eq!(output.status.code(), Some(2));
            assert!(String::from_utf8_lossy(&output.stderr).starts_with(&format!("error: {path}: ")), "{output:?}");
        }
    }
}

#[test]
fn a_failed_run_leaves_everything_as_it_was() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("bad.xdin"), "r 0 4\nnonsense\n").unwrap();
    fs::write(folder.path().join("page.html"), "earlier").unwrap();
    let output = tilewright(&folder, &format!("replay bad.xdin {CACHE} --html page.html --svg charts"));
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(file_names(folder.path()), ["bad.xdin", "page.html"]);
    assert_eq!(fs::read_to_string(folder.path().join("page.html")).unwrap(), "earlier");
}

#[test]
fn pages_stay_small() {
    let folder = tempdir().unwrap();
    let scattered = (1..100_000_u64).map(|index| format!("r {:x} 1\n", index.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    fs::write(folder.path().join("run.xdin"), scattered.collect::<String>()).unwrap();
    for words in [
        "replay run.xdin --cache size=1M,ways=1,line=16",
        "sim transpose --shape 700x500 --kernel recursive --cache size=4K,ways=1,line=32,policy=random",
        "sweep axpy-dot --vary size=1..600 --frames 2",
    ] {
        let bytes = page(&folder, words).len();
        assert!(bytes < 300_000, "{words}: {bytes}");
    }
}

#[test]
fn a_page_says_what_it_left_out() {
    let folder = tempdir().unwrap();
    let vast = format!("sim transpose --shape 8 --kernel tiled --pad 100000000 {CACHE}");
    let plain = page(&folder, &vast);
    assert!(["too large to count", "--classify adds it", "--reuse adds it"].iter().all(|note| plain.contains(note)));
    let asked = page(&folder, &format!("{vast} --classify --reuse"));
    assert!(asked.contains("chart-classes-l1") && asked.contains("chart-miss-curves") && !asked.contains("adds it"));
}
