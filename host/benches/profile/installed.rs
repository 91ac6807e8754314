//! The binary recorder on programs as a Debian system has them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tilewright_recorder::Program;

use crate::recount::recount;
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
/// Don't tune on these. If you must, move them to the list above and choose others.
const HELD_BACK: [&str; 6] = [
    "ruby --disable-gems anagrams.rb",
    "php -n grid.php",
    "tclsh letters.tcl",
    "brotli -q 6 -f words",
    "lz4 -9 -qf words words.lz4",
    "xmllint --xpath count(//item[contains(tag,'ab')]) items.xml",
];
/// These three get inputs that are this many times as large for `--sample`.
const SAMPLED: [&str; 3] = [PROGRAMS[3], PROGRAMS[6], PROGRAMS[7]];
const SAMPLED_SCALE: u64 = 40;
/// Each is also repeated in a script, for about this many seconds.
const LONG_JOB_SECONDS: f64 = 60.0;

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
    let elements: String = (0..150_000).map(|id| format!("<item id='{id}'><tag>{}</tag></item>", word())).collect();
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
        ("anagrams.rb", "p File.read('words').split.first(150_000).group_by { |word| word.chars.sort }.size"),
        (
            "grid.php",
            "<?php $grid = array_fill(0, 600, range(0, 599));
             for ($round = 0; $round < 8; $round++) for ($x = 1; $x < 600; $x++) for ($y = 1; $y < 600; $y++)
                 $grid[$y][$x] = ($grid[$y - 1][$x] + $grid[$y][$x - 1]) % 1009;",
        ),
        (
            "letters.tcl",
            "proc count {words} { foreach word $words { dict incr seen [string range $word 0 3] }; dict size $seen }
             puts [count [split [read [open words]]]]",
        ),
        ("items.xml", &format!("<items>{elements}</items>")),
    ] {
        fs::write(folder.join(name), contents)?;
    }
    Ok(())
}

fn saved(folder: &Path, name: &str) -> Result<Value> {
    Ok(serde_json::from_str(&fs::read_to_string(folder.join(name))?)?)
}

/// Prints a row for each program, and then the typical speeds.
fn race_with_cachegrind(folder: &Path, programs: &[&str]) -> Result<()> {
    println!("program      instructions  recounted  L1 misses  recounted  Cachegrind        --quick        default");
    let (mut quick, mut default) = (Vec::new(), Vec::new());
    for program in programs.iter().copied().map(words) {
        let with_same_code = |command: Vec<String>| [words("env"), words(SAME_CODE), command].concat();
        let commands = [
            [words(CACHEGRIND), program.clone()].concat(),
            profile(&format!("--quick {CACHES} -o quick.json"), &program),
            profile("-o default.json", &program),
        ];
        let runs = race(folder, commands.map(with_same_code), ROUNDS)?;
        let mut recorded = Program::new("env", &with_same_code(program.clone())[1..]);
        (recorded.directory, recorded.stdin) = (Some(folder.into()), Stdio::null());
        (recorded.stdout, recorded.stderr) = (Stdio::null(), Stdio::null());
        let (ours, recounted) = (saved(folder, "quick.json")?, recount(recorded)?);

        print!("{:14}", program[0].trim_start_matches("/usr/bin/"));
        for (label, reported, recounted) in [
            ("I   refs:", &ours["instructions"], recounted.instructions),
            ("D1  misses:", &ours["levels"][0]["misses"], recounted.misses),
        ] {
            for count in [reported.as_u64().unwrap_or(0), recounted] {
                print!(" {:+9.2}%", 100.0 * (count as f64 / runs[0].cachegrind_count(label)? - 1.0));
            }
        }
        print!(" {:9.2} s", runs[0].processor_seconds);
        for (run, speeds) in runs[1..].iter().zip([&mut quick, &mut default]) {
            let speed = runs[0].processor_seconds / run.processor_seconds;
            print!("   {speed:5.2}× {:4.2}×", runs[0].seconds / run.seconds);
            speeds.push(speed);
        }
        println!();
    }
    summarise("--quick", &quick);
    summarise("default", &default);
    Ok(())
}

pub fn beside_cachegrind(folder: &Path) -> Result<()> {
    write_inputs(folder, 1)?;
    println!("Counts are beside Cachegrind's, as they are reported and as its own rules recount them.");
    println!("A speed is its processor time over ours, and then its wall time over ours.");
    race_with_cachegrind(folder, &PROGRAMS)?;
    println!("\nThese were kept back from the tuning.");
    race_with_cachegrind(folder, &HELD_BACK)?;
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

/// Prints what a sample of a job costs, and how far it is from the whole profile that has been saved. Returns the job's own time.
fn sample(folder: &Path, name: &str, job: &[String], rounds: usize) -> Result<f64> {
    let runs = race(folder, [job.to_vec(), profile("--sample -o sample.json", job)], rounds)?;
    let estimates: BTreeMap<String, f64> = shares(&saved(folder, "sample.json")?).into_iter().collect();
    let exact = shares(&saved(folder, "whole.json")?);
    let errors = exact.iter().take(5).map(|(line, share)| (estimates.get(line).unwrap_or(&0.0) - share).abs());
    let (native, error) = (runs[0].processor_seconds, errors.fold(0.0, f64::max));
    println!("{name:12} {native:7.2} s {:14.2}× {error:6.1} points", runs[1].processor_seconds / native);
    Ok(native)
}

pub fn sampled(folder: &Path) -> Result<()> {
    write_inputs(folder, SAMPLED_SCALE)?;
    println!("program         native  --sample costs  largest error in the top five lines' shares");
    for command in SAMPLED {
        let program = words(command);
        time(folder, &profile("-o whole.json", &program))?;
        let repeats = (LONG_JOB_SECONDS / sample(folder, &program[0], &program, ROUNDS)?).ceil() as usize;
        // A whole profile of the long job would take half an hour, and would have the shares of one run.
        let script = [words("sh -c"), vec![vec![command; repeats].join("; ")]].concat();
        sample(folder, &format!("{} × {repeats}", program[0]), &script, 1)?;
    }
    Ok(())
}
