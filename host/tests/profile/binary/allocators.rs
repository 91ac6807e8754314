//! The names and sizes of heap data, whichever allocator gives the blocks and however it was compiled.

use serde_json::{Value, json};

use super::{accesses, has_data};
use crate::{Folder, L1, entry, json, stderr};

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
