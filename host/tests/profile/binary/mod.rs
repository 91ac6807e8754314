//! The binary recorder: programs as they were built, with their call stacks, their libraries and their children.

mod allocators;

use std::process::Command;

use serde_json::{Value, json};

use crate::{Folder, L1, SCAN, counts, entry, json, stderr};

impl Folder {
    fn shell(&self, script: &str) {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", stderr(&output));
    }
}

fn accesses(profile: &Value, data: &str) -> u64 {
    counts(entry(profile, "data", "name", data))[0]
}

fn has_data(profile: &Value, name: &str) -> bool {
    profile["data"].as_array().unwrap().iter().any(|data| data["name"] == name)
}

#[test]
fn the_lists_add_up_and_every_run_gives_the_same() {
    let folder = Folder::with(&[("scan.c", SCAN)]);
    folder.shell("cc -O2 -g scan.c -o scan");
    let [first, second] = [(); 2].map(|()| folder.profile(&format!("./scan {L1}")));
    assert_eq!(
        [&first["recorder"], &first["sampled"], &first["complete"]],
        [&json!("binary"), &Value::Null, &json!(true)]
    );
    assert!(first == second || first["warnings"].to_string().contains("randomises"));
    assert_eq!(counts(entry(&first, "data", "name", "table")), [1000, 1000]);
    for list in ["lines", "functions", "data"] {
        let sum = |key: &str| {
            first[list].as_array().unwrap().iter().map(|it| it.pointer(key).unwrap().as_u64().unwrap()).sum::<u64>()
        };
        assert_eq!(sum("/instructions"), first["instructions"], "{list}");
        assert_eq!(sum("/instruction_misses"), first["icache"]["misses"], "{list}");
        assert_eq!(
            [sum("/accesses"), sum("/misses/0")],
            ["accesses", "misses"].map(|key| first["levels"][0][key].clone())
        );
    }
}

/// Each function makes 1,000 accesses to the array with its name.
const CALLS: &str = "#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#define APART __attribute__((noinline))
#define TOUCH(name) for (int i = 0; i < 1000; i++) name##_data[i] = i
#define DATA(name) volatile long name##_data[1000]
DATA(tail); DATA(callback); DATA(deep); DATA(thread); DATA(task); DATA(handler); DATA(inlined); DATA(after);
volatile int depth = 1000;
APART void tail(void) { TOUCH(tail); }
APART void jumps(void) { tail(); }
static int compare(const void *a, const void *b) { TOUCH(callback); return a < b ? -1 : 1; }
APART void sorts(void) { long two[2] = {0}; qsort(two, 2, sizeof *two, compare); }
APART void descend(int level) { if (level) descend(level - 1), deep_data[0] = level; }
APART void recurses(void) { descend(depth); }
static void *work(void *unused) { TOUCH(thread); return unused; }
APART void spreads(void) { pthread_t thread; pthread_create(&thread, 0, work, 0), pthread_join(thread, 0); }
ucontext_t scheduler, coroutine;
char stack[1 << 16];
APART void task(void) { for (int i = 0; i < 1000; i++) task_data[i] = i, swapcontext(&coroutine, &scheduler); }
static void handle(int number) { TOUCH(handler); }
APART void signals(void) { signal(SIGUSR1, handle), raise(SIGUSR1); }
jmp_buf back;
APART void escapes(void) { longjmp(back, 1); }
__attribute__((always_inline)) static inline void inlined(void) { TOUCH(inlined); tail(); }
int main(void) {
    jumps(), sorts(), recurses(), spreads(), signals(), inlined();
    if (!setjmp(back)) escapes();
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack, coroutine.uc_stack.ss_size = sizeof stack;
    makecontext(&coroutine, task, 0);
    for (int i = 0; i < 1000; i++) after_data[i] = i, swapcontext(&scheduler, &coroutine);
}
";

#[test]
fn a_function_covers_all_that_runs_inside_it_and_nothing_else() {
    let folder = Folder::with(&[("calls.c", CALLS)]);
    folder.shell("cc -O2 -g -pthread calls.c -o calls");
    let whole = folder.profile(&format!("./calls {L1} --quick"));
    for (function, inside, calls) in [
        ("jumps", &["tail_data"][..], 1),
        ("sorts", &["callback_data"], 1),
        ("recurses", &["deep_data"], 1),
        ("descend", &["deep_data"], 1001),
        ("spreads", &["thread_data"], 1),
        ("task", &["task_data"], 1),
        ("signals", &["handler_data"], 1),
        ("inlined", &["inlined_data", "tail_data"], 0),
        ("escapes", &[], 1),
    ] {
        let profile = folder.profile(&format!("./calls {L1} --quick --function {function}"));
        let arrays =
            profile["data"].as_array().unwrap().iter().filter(|it| it["name"].as_str().unwrap().ends_with("_data"));
        assert_eq!(arrays.count(), inside.len(), "{function}: {:#}", profile["data"]);
        assert!(inside.iter().all(|name| accesses(&profile, name) == 1000), "{function}: {:#}", profile["data"]);

        let listed = entry(&whole, "functions", "function", function);
        assert_eq!(listed["calls"], calls, "{function}");
        // A thread that starts inside the function takes a few more or fewer instructions to end.
        let [inclusive, alone] = [&listed["inclusive"], &profile].map(|it| it["instructions"].as_u64().unwrap());
        assert!(
            inclusive.abs_diff(alone) <= if function == "spreads" { 200 } else { 0 },
            "{function}: {inclusive}, {alone}"
        );
    }
    folder.assert_refused("profile ./calls --function nobody", "those with the most accesses are");
}

#[test]
fn what_a_library_does_counts_for_the_line_that_has_called_it() {
    let program = "#include <string.h>
static _Alignas(64) char from[1 << 18], to[1 << 18];
int (*volatile compare)(const void *, const void *, size_t) = memcmp;
int main(void) {
    memset(to, 1, 64);
    int sum = 0;
    for (int i = 0; i < 20; i++) sum += compare(from + 64, to + 64, sizeof to - 64);
    return sum;
}
";
    let profile = Folder::with(&[("compare.c", program)]).profile(&format!("compare.c {L1}"));
    let line = &profile["lines"][0];
    assert_eq!([&line["file"], &line["line"]], [&json!("compare.c"), &json!(7)]);
    let misses = counts(&line["in_libraries"])[1];
    assert!((20 * 2 * 4095..20 * 2 * 4100).contains(&misses), "{line:#}");
    assert!(counts(entry(&profile, "functions", "function", "main"))[1] < 50);
    assert!(profile["findings"].as_array().unwrap().iter().all(|it| it["file"] == "compare.c" && it["line"] == 7));
}

#[test]
fn a_stripped_program_has_offsets_unless_a_debug_file_is_linked() {
    let folder = Folder::with(&[("scan.c", SCAN)]);
    folder.shell(
        "cc -O2 -g scan.c -o scan; objcopy --only-keep-debug scan scan.debug; strip scan
         objcopy --add-gnu-debuglink=scan.debug scan linked",
    );
    let [stripped, linked] = ["./scan", "./linked"].map(|name| folder.profile(&format!("{name} {L1} --quick")));
    let function =
        stripped["functions"].as_array().unwrap().iter().find(|it| it["calls"] == 3 && counts(it)[1] >= 3000);
    assert!(function.unwrap()["function"].as_str().unwrap().starts_with("scan+0x"));
    assert!(stripped["warnings"].to_string().contains("no debug information"));
    assert_eq!((counts(entry(&linked, "lines", "line", 5)), accesses(&linked, "table")), ([3000; 2], 1000));

    folder.shell("echo another >>scan.debug");
    assert!(!has_data(&folder.profile("./linked --quick"), "table"), "the checksum no longer matches");
}

#[test]
fn a_script_is_recorded_with_its_children_even_in_an_empty_environment() {
    let folder = Folder::with(&[("scan.c", SCAN), ("twice.sh", "#!/bin/sh\n./scan\nenv -i ./scan &\nexit 5\n")]);
    folder.shell("cc -O2 -g scan.c -o scan; install twice.sh twice");
    let output = folder.run(&format!("profile ./twice {L1} --quick --json"));
    assert_eq!((output.status.code(), accesses(&json(&output), "table")), (Some(5), 2000));
}

#[test]
fn threads_that_take_turns_share_no_line_falsely() {
    let program = "#include <pthread.h>
        volatile long counters[2];
        pthread_barrier_t barrier;
        static void *count(void *own) {
            for (long turn = 0; turn < 20; turn++, pthread_barrier_wait(&barrier))
                for (int i = 0; turn % 2 == (long)own && i < 20000; i++) counters[(long)own]++;
            return 0;
        }
        int main(void) {
            pthread_t other;
            pthread_barrier_init(&barrier, 0, 2), pthread_create(&other, 0, count, (void *)1);
            count(0), pthread_join(other, 0);
        }";
    let profile = Folder::with(&[("turns.c", program)]).profile("turns.c --cache zen3");
    assert!(counts(entry(&profile, "data", "name", "counters"))[1] < 200 && profile["findings"] == json!([]));
}

#[test]
fn instructions_and_a_functions_calls_count_in_checks() {
    let folder = Folder::with(&[
        ("scan.c", SCAN),
        ("slower.c", &SCAN.replace("sum += words[i]", "sum = sum / (i + 1) % 7919 / (i + 3) + words[i]")),
    ]);
    folder.succeed(&format!("profile scan.c {L1} --function twice -o base.json"));
    let status = |rest: &str| folder.run(&format!("profile {L1} {rest}")).status.code().unwrap();
    let checks = ["--function twice --baseline base.json", "--budget twice:L1=2100", "--budget instructions=1G"];
    assert_eq!(checks.map(|check| status(&format!("scan.c {check}"))), [0; 3]);
    let broken =
        [&*format!("slower.c {}", checks[0]), "scan.c --budget twice:L1=1999", "scan.c --budget instructions=10k"];
    assert_eq!(broken.map(status), [1; 3]);
}

#[test]
fn a_baseline_is_compared_only_with_its_own_recorder() {
    let folder = Folder::with(&[("scan.c", SCAN), ("old.json", include_str!("../version-1.json"))]);
    assert_eq!(folder.profile(&format!("scan.c {L1} --baseline old.json"))["recorder"], "compiled");
    folder.shell("cc -O2 -g scan.c -o scan");
    let output = folder.run(&format!("profile ./scan {L1} --baseline old.json"));
    assert!(output.status.code() == Some(3) && stderr(&output).contains("To save a new one"), "{}", stderr(&output));
}

#[test]
fn a_sample_is_scaled_to_the_whole_run_and_serves_no_check() {
    let program = "#include <stdlib.h>
        int main(void) {
            for (int round = 0; round < 2; round++) {
                volatile char *bytes = calloc(1 << 20, 1);
                for (long i = 0; i < 100000000; i++) (void)bytes[i * 64 % (1 << 20)];
            }
        }";
    let folder = Folder::with(&[("long.c", program)]);
    let profile = folder.profile(&format!("long.c {L1} --sample -o sample.json"));
    assert!(profile["sampled"].as_f64().unwrap() < 0.1 && profile["run_seconds"].as_f64().unwrap() > 0.0);
    let counts = counts(entry(&profile, "data", "name", "bytes"));
    assert!(counts.iter().all(|count| (190_000_000..210_000_000).contains(count)), "{counts:?}");
    folder.assert_refused("profile long.c --sample --budget L1=1", "cannot be used with");
    folder.assert_refused(&format!("profile long.c {L1} --baseline sample.json"), "only a sample");
}

#[test]
fn cargo_makes_an_ordinary_build_and_only_its_programs_are_recorded() {
    let main = "fn main() {\n    let words = vec![0_u64; 7200];
        let sum: u64 = words.iter().step_by(8).map(|word| unsafe { std::ptr::read_volatile(word) }).sum();
        println!(\"{sum} {}\", std::env::args().nth(1).unwrap());\n    std::process::exit(4)\n}
        #[test]\nfn fails() { panic!() }";
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[profile.release]\nstrip = true\n[workspace]";
    let folder = Folder::with(&[("Cargo.toml", manifest), ("build.rs", "fn main() {}"), ("src/main.rs", main)]);
    let output = folder.run("profile --quick -o saved.json -- cargo run -q --offline --release -- word");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(4), &b"0 word\n"[..]), "{}", stderr(&output));
    let profile: Value = serde_json::from_str(&folder.read("saved.json")).unwrap();
    assert_eq!((accesses(&profile, "words"), &profile["threads"]), (900, &json!(1)));

    let tested = folder.run("profile --quick --json -- cargo test --offline --release");
    assert_eq!((tested.status.code(), &json(&tested)["threads"]), (Some(101), &json!(2)));
    folder.assert_refused("profile -- cargo metadata --offline --format-version 1", "ran no program");
    assert!(!folder.path().join("target").exists());
}

#[test]
fn a_sampled_process_finds_the_last_level_warm_although_earlier_ones_have_filled_it() {
    let program = "static volatile long table[1 << 18][8];
        int main(void) {
            for (long i = 0; i < 30000000; i++) {
                table[i % (1 << 18)][0]++;
                __asm__ volatile(\".rept 14; nop; .endr\");
            }
        }";
    let folder = Folder::with(&[("sweep.c", program), ("job.sh", &"./sweep\n".repeat(8))]);
    folder.shell("cc -O2 -g sweep.c -o sweep");
    let profile = folder.profile(&format!("{L1} --cache size=32M,ways=16,line=64 --quick --sample sh job.sh"));
    let [first, last] = [0, 1].map(|level| profile["levels"][level]["misses"].as_f64().unwrap());
    // The first burst really is cold, and has about an eighth of what is counted.
    assert!(last < 0.25 * first, "{last} of {first}");
}
