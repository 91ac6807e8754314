//! `replay`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::command::text;
use crate::{Folder, LEVEL_KEYS, numbers};

const CACHE: &str = "--cache size=128,ways=2,line=32";

#[test]
fn every_format_gives_the_same_counts() {
    let folder = Folder::with(&[
        ("a.din", "0 100\n2 9000\n1 100\n0 140\n0 180\n"),
        ("a.XDIN", "\u{feff}# saved on Windows\r\nR 0x100 4\r\n\r\ni 9000 4\r\nW 100 4\r\nr 140 4\r\nm 180 4"),
        ("a.trace", "==1== Lackey\nI  00009000,4\n M 00000100,4\n L 00000140,4\n L 00000180,4\n"),
    ]);
    for name in ["a.din", "a.XDIN", "a.trace"] {
        let result = folder.json(&format!("replay {name} {CACHE}"));
        assert_eq!(
            (numbers(&result["levels"][0], LEVEL_KEYS), &result["fetches_left_out"]),
            ([4, 1, 3, 1, 96, 32], &json!(1))
        );
        assert_eq!(folder.json(&format!("replay {name} {CACHE} --fetches"))["levels"][0]["accesses"], 5);
    }
}

#[test]
fn events_replay_from_a_pipe() {
    let events = text("sim matmul --shape 4 --kernel tiled --tile 2 --line-words 2 --frames 7 --events");
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilewright"));
    command.args("replay - --format events --cache size=112,ways=full,line=16,miss=fetch --json".split(' '));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(events.as_bytes()).unwrap();
    let result: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(numbers(&result["levels"][0], LEVEL_KEYS), [224, 184, 40, 33, 40 * 16, 8 * 16]);
}

#[test]
fn cleans_write_and_invalidates_discard() {
    let folder =
        Folder::with(&[("a.xdin", "w 0 4\nw 20 4\nc 20 1\nr 20 4\nv 0 0\nr 0 4\nv 0 ffffffffffffffff\nr 0 4\n")]);
    assert_eq!(
        numbers(&folder.json(&format!("replay a.xdin {CACHE}"))["levels"][0], LEVEL_KEYS),
        [5, 1, 4, 0, 128, 32]
    );
}

#[test]
fn regions_and_the_rest_are_counted_apart() {
    let folder = Folder::with(&[("a.xdin", "w 1000 4\nr 1020 4\nr 2000 4\nr 5000 4\n")]);
    let result = folder.json(&format!("replay a.xdin {CACHE} --region frame=0x1000+1K --region table=8192+0x10"));
    let region = |name, misses: u64, bytes_out| json!({ "name": name, "misses": misses, "bytes_in": 32 * misses, "bytes_out": bytes_out });
    assert_eq!(
        result["levels"][0]["regions"],
        json!([region("frame", 2, 32), region("table", 1, 0), region("(other)", 1, 0)])
    );
}

#[test]
fn what_is_wrong_is_named() {
    let folder = Folder::with(&[("bad.xdin", "r 0 4\n\nr zz 4\n"), ("plain.txt", "r 0 4\n")]);
    for (arguments, words) in [
        ("bad.xdin", "bad.xdin: line 3"),
        ("plain.txt", "--format"),
        ("absent.din", "absent.din"),
        ("bad.xdin --region a=0+8 --region b=4+8", "regions a and b overlap"),
        ("bad.xdin --region a=ff+8", "hex needs 0x"),
    ] {
        let message = folder.refusal(&format!("replay {arguments} {CACHE}"));
        assert!(message.contains(words), "{arguments}: {message}");
    }
}

#[test]
fn compressed_traces_are_read_to_their_last_frame() {
    // Each is what its own program makes of the lines `0 1000` and `1 1004`.
    for (name, hex) in [
        ("a.din.gz", "1f8b0800000000000003335030343030e0320451265c00ed24b1a30e000000"),
        ("a.DIN.zst", "28b52ffd04587100003020313030300a3120313030340a418ca74c"),
        (
            "a.din.xz",
            "fd377a585a000004e6d6b44604c0120e2101160000000000000000009dc166a901000d3020313030300a3120313030340a0000002bc192b0dbd15da900012e0e009139cc1fb6f37d010000000004595a",
        ),
    ] {
        let bytes: Vec<u8> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let folder = Folder::with(&[]);
        let write = |bytes: &[u8]| std::fs::write(folder.0.path().join(name), bytes).unwrap();
        write(&bytes.repeat(3));
        assert_eq!(
            numbers(&folder.json(&format!("replay {name} {CACHE}"))["levels"][0], ["accesses", "misses"]),
            [6, 1]
        );
        write(&bytes[..bytes.len() - 2]);
        assert!(folder.refusal(&format!("replay {name} {CACHE}")).contains("truncated or damaged"), "{name}");
    }
}

#[test]
fn a_result_with_nothing_in_it_is_explained() {
    let folder = Folder::with(&[
        ("empty.xdin", "# nothing\n"),
        ("quiet.lackey", "==1== Lackey\nhello\n"),
        ("code.xdin", "i 400 4\n"),
        ("pinatrace.out", "0x1: R 0x1000\n0x1: R 0x3000\n"),
    ]);
    for (arguments, warning) in [
        ("empty.xdin", "no records; check --format"),
        ("quiet.lackey", "--trace-mem=yes"),
        ("code.xdin", "only instruction fetches"),
        ("pinatrace.out --warm-up 1k", "ends within --warm-up"),
        ("pinatrace.out --region a=2000+8", "if you meant 0x2000"),
        (
            "pinatrace.out --region a=0x1000+8 --region b=0x9000+8",
            "region b at 0x9000; the trace lies between 0x1000 and 0x3000",
        ),
    ] {
        let output = crate::command::run_in(folder.0.path(), &format!("replay {arguments} {CACHE}"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && message.lines().count() == 1 && message.contains(warning), "{message}");
    }
}

#[test]
fn causes_are_split_by_region() {
    // The lines of `a` and `b` fight for one set of one way.
    let folder = Folder::with(&[("a.xdin", "r 0\nr 80\nr 0\nr 20\n")]);
    let result =
        folder.json("replay a.xdin --cache size=128,ways=1,line=32 --classify --region a=0+64 --region b=128+8");
    let causes =
        |region: usize| numbers(&result["levels"][0]["regions"][region], ["compulsory", "capacity", "conflict"]);
    assert_eq!([causes(0), causes(1)], [[2, 0, 1], [1, 0, 0]]);
}
