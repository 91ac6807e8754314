//! Findings, with their names, lines, cures and declarations. Most of the programs are the benchmark's.

use serde_json::{Value, json};

use crate::{Folder, json};

fn profile(name: &str, is_fixed: bool, caches: &str) -> Value {
    let (folder, flags) = (Folder::with(&[]), format!("--flags=-DSCALE=1 -DFIXED={}", u8::from(is_fixed)));
    let source = format!("{}/benches/programs/{name}", env!("CARGO_MANIFEST_DIR"));
    json(&folder.command(&format!("profile --json {caches}")).args([flags, source]).output().unwrap())
}

fn profile_text(name: &str, program: &str) -> Value {
    Folder::with(&[(name, program)]).profile(&format!("{name} --cache zen3"))
}

/// `expected` has its kind, its data and its cure.
fn top_finding(profile: &Value, expected: [&str; 3]) -> Value {
    let finding = profile["findings"][0].clone();
    assert_eq!(["kind", "data", "cure"].map(|key| &finding[key]), expected, "{:#}", profile["findings"]);
    assert!(finding["predicted_speedup"].as_f64().unwrap() > 1.0);
    finding
}

fn top_of(name: &str, expected: [&str; 3]) -> Value {
    top_finding(&profile(name, false, "--cache zen3"), expected)
}

fn says(finding: &Value, key: &str, words: &str) {
    assert!(finding[key].as_str().is_some_and(|text| text.contains(words)), "no `{words}` in {finding:#}");
}

fn offers(profile: &Value, cure: &str) -> bool {
    profile["findings"].as_array().unwrap().iter().any(|finding| finding["cure"] == cure)
}

#[test]
fn a_conflict_is_found_and_its_cure_is_predicted() {
    for (name, data, cure, level) in [("columns.c", "image", "pad", 1), ("channels.c", "samples", "stagger", 0)] {
        let finding = top_of(name, ["conflict", data, cure]);
        let (predicted, fixed) = (finding["misses_after_cure"].as_f64().unwrap(), profile(name, true, "--cache zen3"));
        let line = fixed["lines"].as_array().unwrap().iter().find(|line| line["line"] == finding["line"]).unwrap();
        let real = line["misses"][level].as_f64().unwrap();
        assert!((0.7..1.3).contains(&(predicted / real)), "{name}: {predicted} were predicted, and there are {real}");
        assert!(!offers(&fixed, cure));
        let fullest = |key| finding["picture"][key].as_array().unwrap().iter().filter_map(Value::as_u64).max().unwrap();
        assert!(fullest("before") > 8 && fullest("after") <= 8, "{finding:#}");
    }
}

#[test]
fn arrays_that_collide_are_named_and_each_line_has_its_own_figure() {
    let declarations: String = (0..10).map(|n| format!("static _Alignas(4096) volatile int a{n}[2048];\n")).collect();
    let sum: String = (0..10).map(|n| format!("\n+ a{n}[i % 2048]")).collect();
    let program =
        format!("{declarations}int main(void) {{ int s = 0; for (int i = 0; i < 50000; i++) s = s {sum}; return s; }}");
    let finding = &profile_text("ten.c", &program)["findings"][0];
    // GCC gives two of the loads one line.
    let lines = finding["lines"].as_array().unwrap().len();
    let others = format!("and {} other lines", lines - 1);
    [&others, "and 5 others", "each array"].into_iter().for_each(|words| says(finding, "message", words));
    assert!(finding["misses"].as_u64().unwrap() <= 50_000 && lines >= 9);
}

#[test]
#[cfg(binary_recorder)]
fn a_conflict_late_in_a_long_run_has_nearly_its_exact_misses() {
    let program = "static volatile char early[1 << 17], late[16][4096];
        int main(void) {
            for (long i = 0; i < 6000000; i++) early[i * 64 % sizeof early] = 0;
            for (long i = 0; i < 8000000; i++) late[i % 16][0] = 0;
        }";
    let profile = Folder::with(&[("long.c", program)]).profile("long.c --cache size=32K,ways=8,line=64");
    let misses = crate::entry(&profile, "findings", "data", "late")["misses"].as_f64().unwrap();
    assert!((misses / 8e6 - 1.0).abs() < 0.02, "{misses}");
}

#[test]
fn capacity_misses_come_with_the_size_that_would_hold_them() {
    // There are 2¹⁸ counters of 8 bytes.
    let finding = &profile("histogram.c", false, "--cache zen3")["findings"][0];
    says(finding, "message", "A cache of 2 MiB");
}

#[test]
fn columns_are_swapped_unless_the_loop_walks_rows_too() {
    let program = |body: &str| {
        format!(
            "#include <stdlib.h>
            static volatile long other[300][1000];
            int main(void) {{
                volatile long *rows[1000], s = 0;
                for (int y = 0; y < 1000; y++) rows[y] = calloc(310 + y % 7 * 9, 8);
                for (int n = 0; n < 4; n++) for (int x = 0; x < 300; x++) for (int y = 0; y < 1000; y++) {body};
                return s;
            }}"
        )
    };
    let swapped = top_finding(&profile_text("a.c", &program("(void)rows[y][x]")), ["capacity", "rows", "swap_loops"]);
    says(&swapped, "message", "allocated one by one");
    let transposed = profile_text("b.c", &program("rows[y][x] = other[x][y]"));
    top_finding(&transposed, ["capacity", "rows", "tile"]);
    // Stores that miss hold up the loads of the rows' addresses, but the stall is their own.
    assert_eq!(transposed["data"][0]["name"], "rows");
    // A stencil enters new lines beside its column, but walks along no row.
    let stencil = program("s += rows[y][x] + rows[y][x + 2]");
    top_finding(&profile_text("c.c", &stencil), ["capacity", "rows", "swap_loops"]);
}

#[test]
fn a_column_that_stays_in_the_cache_a_hash_and_a_chain_of_indexes_get_no_false_cure() {
    for body in [
        "for (int n = 0; n < 4; n++) for (int x = 0; x < 529; x++) for (int y = 0; y < 300; y++) s += table[529 * y + x];",
        "for (unsigned i = 0; i < 1 << 19; i++) s += table[i * 47275 % (1 << 19)];",
        "for (int i = 0; i < 1 << 19; i++) table[i] = (1664525u * i + 1) % (1 << 19);
        _Pragma(\"GCC unroll 1\") for (int i = 0; i < 1 << 19; i++) s = table[s];",
    ] {
        let program = format!("volatile int table[1 << 19]; int main(void) {{ int s = 0; {body} return s < 0; }}");
        let profile = profile_text("table.c", &program);
        let is_offered = ["swap_loops", "tile", "flatten"].map(|cure| offers(&profile, cure));
        assert_eq!(is_offered, [false; 3], "{:#}", profile["findings"]);
    }
}

#[test]
fn a_structure_is_split_even_when_a_prefetcher_hides_the_misses() {
    let program = "static volatile struct item { int key; char rest[52]; double weight; } items[50000];
        int main(void) { int s = 0; for (int n = 0; n < 20; n++) for (int i = 0; i < 50000; i++) s += items[i].key; return s; }";
    let caches = "keys.c --cache size=32K,ways=8,line=64,prefetch=stride";
    let profile = Folder::with(&[("keys.c", program)]).profile(caches);
    assert!(profile["data"][0]["misses"][0].as_u64().unwrap() < 1000);
    let finding = top_finding(&profile, ["unused_bytes", "items", "split_struct"]);
    says(&finding, "message", "4 of the 64 bytes");
    let declaration =
        "struct item_hot {\n    int key;\n};\nstruct item_cold {\n    char rest[52];\n    double weight;\n};";
    assert_eq!(finding["declaration"], declaration);
}

#[test]
fn fields_that_are_used_together_are_counted_and_put_together() {
    let profile = profile("accounts.c", false, "--cache zen3");
    let finding = top_finding(&profile, ["unused_bytes", "accounts", "reorder_fields"]);
    // GCC's name for the type is `long int`.
    let declaration = finding["declaration"].as_str().unwrap().replace("long int", "long");
    assert!(
        declaration.contains("balance;\n    long limit;\n    long transfers;\n    char name[120];"),
        "{declaration}"
    );
    // Each of a million transfers reads the limit, and reads and writes the other two.
    let thousands = |field: &Value| (field["accesses"].as_u64().unwrap() + 10_000) / 20_000 * 20;
    let fields = profile["data"][0]["fields"].as_array().unwrap().iter();
    let found: Vec<Value> = fields.map(|it| json!([it["name"], it["offset"], thousands(it), it["group"]])).collect();
    let unused = |name: &str, offset: u64| json!([name, offset, 0, null]);
    let used = |name: &str, offset: u64, accesses: u64| json!([name, offset, accesses, 0]);
    let expected = [
        used("balance", 0, 2000),
        unused("name", 8),
        used("limit", 128, 1000),
        unused("address", 136),
        used("transfers", 248, 2000),
    ];
    assert_eq!(found, expected);
}

#[test]
fn dependent_misses_cost_more_than_independent_ones() {
    let program = |next: &str| {
        format!(
            "static struct node {{ struct node *next; char rest[504]; }} nodes[8192], *all[8192];
            int main(void) {{
                for (unsigned i = 0; i < 8192; i++) all[i] = &nodes[(i * (i + 1) / 2) % 8192];
                for (int i = 0; i < 8192; i++) all[i]->next = all[(i + 1) % 8192];
                struct node *node = all[0];
                for (int i = 0; i < 400000; i++) node = ((volatile struct node *){next})->next;
                return !node;
            }}"
        )
    };
    let [chain, array] = ["node", "all[i % 8192]"].map(|next| profile_text("chain.c", &program(next)));
    top_finding(&chain, ["dependent_loads", "nodes", "flatten"]);
    let [slow, fast] = [&chain, &array].map(|it| it["estimated_stall_cycles"].as_u64().unwrap());
    assert!(slow > 3 * fast && !offers(&array, "flatten"), "{slow} and {fast}");
}

#[test]
fn a_prefetch_and_huge_pages_are_offered_until_they_are_there() {
    let program = |is_fixed: bool| {
        format!(
            "#include <stdlib.h>
            #include <sys/mman.h>
            static unsigned slot(unsigned long i) {{ return i * i * 0x9e3779b97f4a7c15 >> 41; }}
            int main(void) {{
                volatile unsigned long *table = aligned_alloc(2 << 20, 64 << 20);
                unsigned long s = 0;
                if ({0}) madvise((void *)table, 64 << 20, MADV_HUGEPAGE);
                for (unsigned long i = 0; i < 150000; i++) {{
                    if ({0}) __builtin_prefetch((void *)&table[slot(i + 16)]);
                    s += table[slot(i)];
                    for (int k = 0; k < 24; k++) s = (s ^ s >> 7) * 3;
                }}
                return s;
            }}",
            u8::from(is_fixed)
        )
    };
    let [before, after] = [false, true].map(|is_fixed| profile_text("table.c", &program(is_fixed)));
    for cure in ["prefetch", "huge_pages"] {
        assert!(offers(&before, cure) && !offers(&after, cure), "{:#}{:#}", before["findings"], after["findings"]);
    }
}

#[test]
fn stores_that_straddle_lines_are_found() {
    let program = "static _Alignas(64) char bytes[4200];
        int main(void) { for (int n = 0; n < 8000; n++) for (int i = 0; i < 64; i++) *(volatile long *)(bytes + 60 + 64 * i) = n; }";
    let finding = top_finding(&profile_text("split.c", program), ["split_access", "bytes", "align"]);
    says(&finding, "message", "100% of its 8-byte stores straddle");
}

#[test]
fn data_is_named_past_wrappers_and_a_finding_is_at_the_loop_that_calls_a_helper() {
    let program = "#include <cstdlib>
        __attribute__((noinline)) void *get(size_t n) {
            void *p = calloc(1, n);
            return p;
        }
        template <class T> struct Array {
            T *first;
            explicit Array(long n) { first = (T *)get(n * sizeof(T)); }
        };
        static inline long read(const volatile long *p) { return *p; }
        int main() {
            long *left = (long *)get(1 << 20), s = 0;
            Array<long> right(1 << 17);
            for (int x = 0; x < 512 * 4; x++) for (int y = 0; y < 256; y++) s += read(left + y * 512 + x % 512);
            for (int x = 0; x < 512 * 2; x++) for (int y = 0; y < 256; y++) s += read(right.first + y * 512 + x % 512);
            return s;
        }";
    let profile = profile_text("names.cpp", program);
    let found: Vec<Value> =
        profile["findings"].as_array().unwrap().iter().map(|it| json!([it["data"], it["line"]])).collect();
    assert_eq!(found, [json!(["left", 14]), json!(["right", 15])]);
}

#[test]
fn the_compiled_recorder_leads_to_the_same_findings() {
    for (name, kind) in [("columns.c", "conflict"), ("counters.c", "false_sharing")] {
        assert_eq!(profile(name, false, "--cache zen3 --recorder compiled")["findings"][0]["kind"], kind);
    }
}

#[test]
fn false_sharing_is_found_and_goes_with_padding() {
    assert_eq!(top_of("counters.c", ["false_sharing", "counters", "align"])["misses_after_cure"], 0);
    // The C library's own bookkeeping of threads shares a few lines.
    assert!(profile("counters.c", true, "--cache zen3")["false_sharing_misses"].as_u64().unwrap() < 100);
}

#[test]
fn false_sharing_names_the_writer_and_the_reader() {
    let finding = top_of("server.cpp", ["false_sharing", "server", "align"]);
    ["server.cpp:13", "server.cpp:16"].into_iter().for_each(|words| says(&finding, "message", words));
    says(&finding, "declaration", "alignas(64) std::atomic<long");
}

#[test]
fn a_contended_counter_is_true_sharing() {
    let program = "#include <pthread.h>
        static _Atomic long hits;
        static void *work(void *unused) { for (int i = 0; i < 1000000; i++) hits++; return unused; }
        int main(void) { pthread_t other; pthread_create(&other, 0, work, 0); work(0); return pthread_join(other, 0); }";
    top_finding(&profile_text("hits.c", program), ["true_sharing", "hits", "per_thread"]);
}

#[test]
fn a_clean_stream_gets_no_finding_with_or_without_a_prefetcher() {
    for caches in ["", "--cache zen3", "--cache apple-m1"] {
        assert_eq!(profile("stream.c", false, caches)["findings"], json!([]), "{caches}");
    }
}
