//! The binary recorder: programs as they were built, with their call stacks, their libraries and their allocators.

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
fn each_way_to_get_memory_names_its_data() {
    let program = "#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
__attribute__((noinline)) static void touch(volatile char *bytes) { for (int i = 0; i < 100; i++) (void)bytes[64 + i % 16]; }
int main(void) {
    char *small = malloc(96);
    char *zeroed = calloc(50, 100);
    char *aligned = aligned_alloc(64, 128);
    char *stored;
    if (posix_memalign((void **)&stored, 64, 304)) return 1;
    char *seed = malloc(10);
    char *grown = realloc(seed, 1 << 20);
    char *kept = malloc(208);
    void *(*volatile resize)(void *, size_t) = realloc;
    if (resize(kept, (size_t)-1 / 2)) return 2;
    char *pages = mmap(0, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *file = mmap(0, 4096, PROT_READ, MAP_PRIVATE, open(\"memory.c\", O_RDONLY), 0);
    touch(small), touch(zeroed), touch(aligned), touch(stored), touch(grown), touch(kept), touch(pages), touch(file);
}
";
    let profile = Folder::with(&[("memory.c", program)]).profile("memory.c --quick");
    for (name, bytes) in
        [("small", 96), ("zeroed", 5000), ("aligned", 128), ("stored", 304), ("kept", 208), ("pages", 8192)]
    {
        let data = entry(&profile, "data", "name", name);
        assert_eq!(
            [&data["accesses"], &data["bytes"], &data["kind"]],
            [&json!(100), &json!(bytes), &json!("heap")],
            "{name}"
        );
    }
    assert_eq!([accesses(&profile, "grown"), accesses(&profile, "memory.c")], [100; 2]);
    assert_eq!(entry(&profile, "data", "name", "memory.c")["kind"], "mapped");
}

/// It takes no notice of alignment, so link-time optimisation drops that argument.
const BUMP_ALLOCATOR: &str = "use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
struct Bump(AtomicUsize);
static mut ARENA: [u128; 1 << 20] = [0; 1 << 20];
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { (&raw mut ARENA).cast::<u128>().add(self.0.fetch_add(layout.size().div_ceil(16), Relaxed)).cast() }
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
#[global_allocator]
static BUMP: Bump = Bump(AtomicUsize::new(0));
";

#[test]
fn rust_has_named_blocks_from_any_allocator_and_the_same_counts_with_hash_maps() {
    let program = "extern crate bump;
fn main() {
    let mut counts = std::collections::HashMap::new();
    for key in 0..20_000_u64 {
        *counts.entry(key * key % 9973).or_insert(0) += 1;
    }
    std::hint::black_box(counts);
}
";
    let folder = Folder::with(&[("map.rs", program), ("bump.rs", BUMP_ALLOCATOR)]);
    folder.shell("rustc -O -g --edition 2021 --crate-type rlib bump.rs; rustc -O -g -L . map.rs");
    let [first, second] = [(); 2].map(|()| folder.profile(&format!("./map {L1} --quick")));
    assert_eq!(first["pinned_hash_seeds"], true);
    assert!(first["levels"] == second["levels"] || first["warnings"].to_string().contains("randomises"));
    assert_eq!(entry(&first, "data", "kind", "heap")["line"], 5);
    assert!(!stderr(&folder.succeed("profile ./map --quick")).contains("pinned"), "only a run that is kept is pinned");
}

#[test]
fn a_rust_allocator_beside_main_is_seen_in_a_source_file_and_under_link_time_optimisation() {
    let main = BUMP_ALLOCATOR.to_owned()
        + "fn main() {
    let mut grown = vec![0_u8; std::hint::black_box(5000)];
    grown.reserve_exact(std::hint::black_box(60_536));
    grown.resize(65_536, 1);
    std::hint::black_box(grown);
}";
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[profile.release]\nlto = true\n[workspace]";
    let folder = Folder::with(&[("Cargo.toml", manifest), ("src/main.rs", &main)]);
    for command in ["src/main.rs", "cargo run -q --offline --release"] {
        let profile = json(&folder.run(&format!("profile --quick --json -- {command}")));
        let data = profile["data"].as_array().unwrap().iter();
        let mut sizes: Vec<_> =
            data.filter(|it| it["name"] == "grown").map(|it| it["bytes"].as_u64().unwrap()).collect();
        sizes.sort();
        assert_eq!(sizes, [5000, 65_536], "{command}");
    }
}

/// A program whose global allocator cuts blocks from `ARENA` in `Pool::cut`, which has this attribute.
fn program_with_pool(attribute: &str) -> String {
    format!(
        "use std::alloc::{{GlobalAlloc, Layout}};
use std::hint::black_box;
use std::sync::atomic::{{AtomicUsize, Ordering::Relaxed}};
static mut ARENA: [u8; 1 << 20] = [0; 1 << 20];
static CALLS: AtomicUsize = AtomicUsize::new(0);
struct Pool(AtomicUsize);
impl Pool {{
    {attribute}
    fn cut(&self, skipped: usize, bytes: usize) -> *mut u8 {{
        (&raw mut ARENA).cast::<u8>().wrapping_add(self.0.fetch_add(skipped + bytes.next_multiple_of(64), Relaxed))
    }}
}}
unsafe impl GlobalAlloc for Pool {{
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {{ self.cut(CALLS.fetch_add(1, Relaxed) / 999 * 64, layout.size()) }}
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {{}}
}}
#[global_allocator]
static POOL: Pool = Pool(AtomicUsize::new(0));
fn main() {{
    let mut grown = vec![1_u8; black_box(5000)];
    grown.reserve_exact(black_box(60_536));
    grown.resize(65_536, 1);
    black_box(grown);
}}"
    )
}

fn heap_sizes(profile: &Value) -> Vec<u64> {
    let heap = profile["data"].as_array().unwrap().iter().filter(|it| it["kind"] == "heap");
    let mut sizes: Vec<_> = heap.map(|it| it["bytes"].as_u64().unwrap()).filter(|&bytes| bytes >= 5000).collect();
    sizes.sort();
    sizes
}

#[test]
fn an_inlined_rust_allocator_is_seen_through_the_function_that_does_its_work() {
    let folder = Folder::with(&[("pool.rs", &program_with_pool("#[inline(never)]"))]);
    for flags in ["-g", "-Clto -Ccodegen-units=1"] {
        folder.shell(&format!("rustc -O --edition 2021 {flags} pool.rs"));
        let profile = folder.profile("./pool --quick");
        assert_eq!(heap_sizes(&profile), [5000, 65_536], "{flags}");
        assert_eq!(has_data(&profile, "grown"), flags == "-g");
        for profile in [profile, folder.profile("./pool --quick --sample")] {
            assert!(!profile["warnings"].to_string().contains("inlined"), "{flags}");
        }
    }
}

#[test]
fn an_unknown_c_allocator_behind_rusts_is_found_through_realloc_or_gets_a_warning() {
    let allocator = "static _Alignas(64) char arena[1 << 20];
        static long used, returned;
        void *take(long alignment, long bytes) { used += bytes + 63 & -64; return arena + used - (bytes + 63 & -64); }
        void give(char *block) { returned += block - arena; }";
    let program = "use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
extern \"C\" { fn take(alignment: usize, bytes: usize) -> *mut u8; fn give(block: *mut u8); }
struct Foreign;
unsafe impl GlobalAlloc for Foreign {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 { take(layout.align(), layout.size()) }
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) { give(block) }
}
#[global_allocator]
static FOREIGN: Foreign = Foreign;
fn main() {
    for _ in 0..black_box(3) {
        black_box(vec![1_u8; black_box(5000)]);
    }
}";
    let refusal = "unsafe fn realloc(&self, _: *mut u8, _: Layout, _: usize) -> *mut u8 { std::ptr::null_mut() }";
    let without_realloc = program.replace("unsafe fn dealloc", &format!("{refusal} unsafe fn dealloc"));
    let folder = Folder::with(&[("foreign.c", allocator), ("found.rs", program), ("hidden.rs", &without_realloc)]);
    folder.shell("cc -O2 -c foreign.c");
    let [found, hidden] = ["found", "hidden"].map(|name| {
        folder.shell(&format!("rustc -O -g -Clto -Ccodegen-units=1 -Clink-arg=foreign.o {name}.rs"));
        folder.profile(&format!("./{name} --quick"))
    });
    assert_eq!(heap_sizes(&found), [5000], "each block is freed before the next");
    assert_eq!([found, hidden].map(|it| it["warnings"].to_string().contains("allocator was inlined")), [false, true]);
}

#[test]
fn a_rust_allocator_that_is_inlined_whole_gets_a_warning() {
    let folder = Folder::with(&[("pool.rs", &program_with_pool("#[inline(always)]"))]);
    for flags in ["-g", "-Clto -Ccodegen-units=1"] {
        folder.shell(&format!("rustc -O --edition 2021 {flags} pool.rs"));
        let profile = folder.profile("./pool --quick");
        assert!(accesses(&profile, "ARENA") >= 5000 / 64);
        for profile in [profile, folder.profile("./pool --quick --sample")] {
            assert!(profile["warnings"].to_string().contains("allocator was inlined"), "{flags}");
        }
    }
}

#[test]
fn an_inlined_allocator_with_only_a_thread_local_cursor_gets_a_warning() {
    let program = "use std::alloc::{GlobalAlloc, Layout};
static mut ARENA: [u8; 1 << 20] = [0; 1 << 20];
thread_local!(static USED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
struct Bump;
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        (&raw mut ARENA).cast::<u8>().add(USED.replace(USED.get() + layout.size().next_multiple_of(64)))
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
#[global_allocator]
static BUMP: Bump = Bump;
fn main() {
    std::hint::black_box(Box::new([1_u8; 5000]));
}";
    let folder = Folder::with(&[("bump.rs", program)]);
    folder.shell("rustc -O -g --edition 2021 bump.rs");
    assert!(folder.profile("./bump --quick")["warnings"].to_string().contains("allocator was inlined"));
}

#[test]
fn an_allocator_that_is_called_gets_no_warning_however_the_program_is_built() {
    let program = "fn main() {
        let mut numbers: Vec<u16> = (0..).take_while(|&number| number < std::hint::black_box(100)).collect();
        (0..5000).for_each(|number| numbers.push(number));
        std::hint::black_box(numbers);
    }";
    let folder = Folder::with(&[("grow.rs", program)]);
    for flags in ["", "-g", "-O", "-O -Clto"] {
        folder.shell(&format!("rustc {flags} grow.rs"));
        let profile = folder.profile("./grow --quick");
        assert!(!heap_sizes(&profile).is_empty() && !profile["warnings"].to_string().contains("inlined"), "{flags}");
    }
}

/// The helper's result has three words, so it comes through memory. A refusal leaves a valid address where the block's would be.
const POOL_WITH_LONG_RESULT: &str = "use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
static mut ARENA: [u8; 1 << 20] = [0; 1 << 20];
static USED: AtomicUsize = AtomicUsize::new(0);
static SPENT: AtomicUsize = AtomicUsize::new(0);
#[inline(never)]
fn cut(bytes: usize) -> Result<(*mut u8, Extra), *mut u8> {
    let arena = (&raw mut ARENA).cast::<u8>();
    if bytes == 77_777 {
        return black_box(Err(arena));
    }
    black_box(Ok((arena.wrapping_add(USED.fetch_add(bytes.next_multiple_of(64), Relaxed)), extra(bytes))))
}
struct Pool;
unsafe impl GlobalAlloc for Pool {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        cut(layout.size()).map_or(std::ptr::null_mut(), |(block, _)| { SPENT.fetch_add(1, Relaxed); block })
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
#[global_allocator]
static POOL: Pool = Pool;
fn main() {
    let mut grown = vec![1_u8; black_box(5000)];
    assert!(black_box(Vec::<u8>::new().try_reserve_exact(black_box(77_777))).is_err());
    grown.reserve_exact(black_box(60_536));
    grown.resize(65_536, 1);
    black_box((grown, &SPENT));
}";

#[test]
fn a_block_that_comes_through_memory_is_named_unless_the_allocator_has_refused_it() {
    // The first result has a tag of its own. The second has it in a value that a `Layout` can't have.
    let layouts = [
        "type Extra = usize; fn extra(bytes: usize) -> Extra { bytes }",
        "type Extra = Layout; fn extra(bytes: usize) -> Extra { Layout::from_size_align(bytes, 1).unwrap() }",
    ];
    for (layout, flags) in layouts.into_iter().flat_map(|it| [(it, "-g"), (it, "-Cforce-frame-pointers")]) {
        let folder = Folder::with(&[("pool.rs", &format!("{POOL_WITH_LONG_RESULT}\n{layout}"))]);
        folder.shell(&format!("rustc -O --edition 2021 {flags} pool.rs"));
        let profile = folder.profile("./pool --quick");
        assert_eq!(heap_sizes(&profile), [5000, 65_536], "{layout} {flags}");
        assert!(!profile["warnings"].to_string().contains("inlined"), "{layout} {flags}");
    }
}

#[test]
fn the_memory_that_an_inlined_allocator_maps_is_not_named_after_a_variable() {
    let program = "use std::alloc::{GlobalAlloc, Layout};
extern \"C\" { fn mmap(at: usize, bytes: usize, access: i32, kind: i32, file: i32, offset: i64) -> *mut u8; }
struct Pages;
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 { mmap(0, layout.size() + (1 << 20), 3, 0x22, -1, 0) }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
#[global_allocator]
static PAGES: Pages = Pages;
fn main() {
    let table = Box::new([1_u8; 5000]);
    std::hint::black_box(table);
}";
    let folder = Folder::with(&[("pages.rs", program)]);
    folder.shell("rustc -O -g --edition 2021 pages.rs");
    let profile = folder.profile("./pages --quick");
    assert!(profile["warnings"].to_string().contains("allocator was inlined"));
    assert!(!has_data(&profile, "table") && accesses(&profile, "(other memory)") >= 5000 / 64);
}

#[test]
fn mimalloc_counts_some_sizes_in_words() {
    let allocator = "static _Alignas(16) char arena[4096];
        void *mi_wmalloc_small(long words) { return words <= 128 ? arena : 0; }
        void mi_free_small_nonnull(void *block) {}";
    let program = "void *mi_wmalloc_small(long); void mi_free_small_nonnull(void *);
        int main(void) {
            volatile long *words = mi_wmalloc_small(100);
            for (int i = 0; i < 100; i++) words[i] = i;
            mi_free_small_nonnull((void *)words);
            words[0] = 0;
        }";
    let folder = Folder::with(&[("allocator.c", allocator), ("main.c", program)]);
    folder.shell("cc -O2 -g allocator.c main.c -o words");
    let profile = folder.profile("./words --quick");
    assert_eq!((accesses(&profile, "words"), &entry(&profile, "data", "name", "words")["bytes"]), (100, &json!(800)));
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
    let folder = Folder::with(&[("scan.c", SCAN), ("old.json", include_str!("version-1.json"))]);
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
