//! The binary recorder on programs as a Debian system has them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::timing::{race, time};
use crate::{CACHEGRIND, CACHES, ROUNDS, Result, profile, summarise, words};

/// Valgrind hides AVX-512 from a program, and counts each round of `rep` as an instruction. With these settings, the C
/// library runs the same code under both tools.
const SAME_CODE: &str = "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ:\
                         glibc.cpu.x86_rep_movsb_threshold=0x40000000:glibc.cpu.x86_rep_stosb_threshold=0x40000000:\
                         glibc.cpu.x86_non_temporal_threshold=0x4000000 PYTHONHASHSEED=0 PERL_HASH_SEED=0 LC_ALL=C";

const PROGRAMS: [&str; 12] = [
    "gzip -kf words",
    "sqlite3 -init table.sql :memory: .quit",
    "/usr/bin/python3 count.py",
    "xz -2 -T1 -kf words",
    "zstd -9 --single-thread --no-asyncio -qf words",
    "bzip2 -kf words",
    "sort --parallel=1 -S 200M -k2 -o sorted words",
    "lua5.4 trees.lua",
    "perl count.pl words",
    "gawk -f count.awk words",
    "jq -c -f group.jq records.json",
    "busybox sort -o sorted words",
];
/// These three get inputs that are this many times as large for `--sample`.
const SAMPLED: [&str; 3] = [PROGRAMS[3], PROGRAMS[6], PROGRAMS[7]];
const SAMPLED_SCALE: u64 = 40;

fn write_inputs(folder: &Path, scale: u64) -> Result<()> {
    let mut state = 1_u64;
    // A product of two draws makes the low numbers common, as some words are.
    let mut draw = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) % bound * ((state >> 16) % 1024) / 1024
    };
    let mut word = || format!("{:x}", draw(30_000).pow(2));
    let text: String = (0..100_000 * scale).map(|_| [(); 6].map(|()| word()).join(" ") + "\n").collect();
    let records: String = (0..40_000).map(|id| format!("{{\"id\": {id}, \"tag\": \"{}\"}},", word())).collect();
    let trees = format!(
        "local function tree(depth) if depth == 0 then return {{}} end return {{tree(depth - 1), tree(depth - 1)}} end
         local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
         for round = 1, {} do size(tree(15)) end",
        14 * scale
    );
    let table = "create table t(id integer primary key, name text, class integer);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 60000)
        insert into t select i, printf('%x', i * 2654435761 % 1000003), i * 7919 % 10007 from n;
        create index names on t(name); select class, count(distinct name) from t group by 1 order by 2 desc limit 1;";
    for (name, contents) in [
        ("words", &*text),
        ("records.json", &format!("[{}]", records.trim_end_matches(','))),
        ("group.jq", "group_by(.tag) | map(length) | max"),
        ("trees.lua", &trees),
        ("table.sql", table),
        (
            "count.py",
            "seen = {}\nfor word in open('words').read().split(): seen[word] = seen.get(word, 0) + 1\nsorted(seen)",
        ),
        ("count.pl", "while (<>) { $seen{$_}++ for split } @keys = sort keys %seen;"),
        ("count.awk", "{ for (i = 1; i <= NF; i++) seen[$i]++ } END { print length(seen) }"),
    ] {
        fs::write(folder.join(name), contents)?;
    }
    Ok(())
}

fn saved(folder: &Path, name: &str) -> Result<Value> {
    Ok(serde_json::from_str(&fs::read_to_string(folder.join(name))?)?)
}

pub fn beside_cachegrind(folder: &Path) -> Result<()> {
    write_inputs(folder, 1)?;
    println!(
        "Counts are beside Cachegrind's. A speed is its processor time over ours, and then its wall time over ours."
    );
    println!("program   instructions  L1 misses  Cachegrind        --quick        default");
    let (mut quick, mut default) = (Vec::new(), Vec::new());
    for program in PROGRAMS.map(words) {
        let commands = [
            [words(CACHEGRIND), program.clone()].concat(),
            profile(&format!("--quick {CACHES} -o quick.json"), &program),
            profile("-o default.json", &program),
        ];
        let runs = race(folder, commands.map(|command| [words("env"), words(SAME_CODE), command].concat()), ROUNDS)?;
        let ours = saved(folder, "quick.json")?;
        let excess = |ours: &Value, label| -> Result<f64> {
            Ok(100.0 * (ours.as_f64().unwrap_or(0.0) / runs[0].cachegrind_count(label)? - 1.0))
        };
        let name = program[0].trim_start_matches("/usr/bin/");
        let counts =
            [excess(&ours["instructions"], "I   refs:")?, excess(&ours["levels"][0]["misses"], "D1  misses:")?];
        print!("{name:9} {:+11.2}% {:+9.2}% {:9.2} s", counts[0], counts[1], runs[0].processor_seconds);
        for (run, speeds) in runs[1..].iter().zip([&mut quick, &mut default]) {
            let speed = runs[0].processor_seconds / run.processor_seconds;
            print!("   {speed:5.2}× {:4.2}×", runs[0].seconds / run.seconds);
            speeds.push(speed);
        }
        println!();
    }
    summarise("--quick", &quick);
    summarise("default", &default);
    let start_up = race(folder, [profile("-o default.json", &words("/usr/bin/python3 -c pass"))], 5)?;
    println!("python3 -c pass takes {:.2} s.\n", start_up[0].seconds);
    Ok(())
}

/// Each line's percentage of the estimated stall, with the costliest line first.
fn shares(profile: &Value) -> Vec<(String, f64)> {
    let stall = |entry: &Value| entry["estimated_stall_cycles"].as_f64().unwrap_or(0.0);
    let share = |line: &Value| {
        (format!("{} {} {}", line["file"], line["line"], line["function"]), 100.0 * stall(line) / stall(profile))
    };
    profile["lines"].as_array().into_iter().flatten().map(share).collect()
}

pub fn sampled(folder: &Path) -> Result<()> {
    write_inputs(folder, SAMPLED_SCALE)?;
    println!("program      native  --sample costs  largest error in the top five lines' shares");
    for program in SAMPLED.map(words) {
        let runs = race(folder, [program.clone(), profile("--sample -o sample.json", &program)], ROUNDS)?;
        time(folder, &profile("-o whole.json", &program))?;
        let estimates: BTreeMap<String, f64> = shares(&saved(folder, "sample.json")?).into_iter().collect();
        let exact = shares(&saved(folder, "whole.json")?);
        let errors = exact.iter().take(5).map(|(line, share)| (estimates.get(line).unwrap_or(&0.0) - share).abs());
        let (native, error) = (runs[0].processor_seconds, errors.fold(0.0, f64::max));
        println!("{:9} {native:7.2} s {:14.2}× {error:6.1} points", program[0], runs[1].processor_seconds / native);
    }
    Ok(())
}
