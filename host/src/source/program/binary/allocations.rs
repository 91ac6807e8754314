//! The allocators' functions, and what a call of each does to the heap.

use tilewright_model::stream::DataId;
use tilewright_recorder::{Linkage, Options, ResultPlace, Size, Watch};

const WORD_BYTES: u64 = 8;

/// What a watched function does. Its arguments are numbered from 0.
#[derive(Clone, Copy)]
pub enum Effect {
    /// It returns a new block, or stores its address through a pointer.
    Allocate(Size),
    /// It returns a new block. Its first argument is the size in words.
    AllocateWords,
    /// It returns a block that takes the place of its first argument.
    Reallocate(Size),
    /// It frees its first argument.
    Free,
    /// It frees the argument after `self`, which the compiler may have dropped.
    FreeAsMethod,
    /// It throws an exception, so the allocator that has called it never returns.
    Throw,
}

/// The start of a watched function.
#[derive(Clone, Copy)]
pub struct Watched {
    pub effect: Effect,
    pub result_place: ResultPlace,
}

/// The functions of the C library, jemalloc and mimalloc, each of which may have any of the [`PREFIXES`].
const C_FUNCTIONS: [(&str, Effect); 15] = [
    ("malloc", Effect::Allocate(Size::Argument(0))),
    ("calloc", Effect::Allocate(Size::Product(0, 1))),
    ("realloc", Effect::Reallocate(Size::Argument(1))),
    ("reallocarray", Effect::Reallocate(Size::Product(1, 2))),
    ("aligned_alloc", Effect::Allocate(Size::Argument(1))),
    ("memalign", Effect::Allocate(Size::Argument(1))),
    ("posix_memalign", Effect::Allocate(Size::Stored(2))),
    ("valloc", Effect::Allocate(Size::Argument(0))),
    ("pvalloc", Effect::Allocate(Size::Argument(0))),
    ("free", Effect::Free),
    ("free_sized", Effect::Free),
    ("mallocx", Effect::Allocate(Size::Argument(0))),
    ("rallocx", Effect::Reallocate(Size::Argument(1))),
    ("dallocx", Effect::Free),
    ("sdallocx", Effect::Free),
];
const PREFIXES: [&str; 4] = ["mi_", "", "je_", "_rjem_"];

/// mimalloc's own functions, without their prefix. Its Rust crate calls those that count words.
const MIMALLOC: [(&[&str], Effect); 5] = [
    (
        &["zalloc", "malloc_small", "zalloc_small", "malloc_aligned", "zalloc_aligned", "new", "new_aligned"],
        Effect::Allocate(Size::Argument(0)),
    ),
    (&["wmalloc_small", "wzalloc_small"], Effect::AllocateWords),
    (&["mallocn", "calloc_aligned", "new_n"], Effect::Allocate(Size::Product(0, 1))),
    (&["realloc_aligned", "rezalloc", "rezalloc_aligned"], Effect::Reallocate(Size::Argument(1))),
    (&["free_size", "free_aligned", "free_size_aligned", "free_small", "free_small_nonnull"], Effect::Free),
];

/// snmalloc's functions for Rust, which take an alignment before each size.
const SNMALLOC: [(&str, Effect); 4] = [
    ("sn_rust_alloc", Effect::Allocate(Size::Argument(1))),
    ("sn_rust_alloc_zeroed", Effect::Allocate(Size::Argument(1))),
    ("sn_rust_realloc", Effect::Reallocate(Size::Argument(3))),
    ("sn_rust_dealloc", Effect::Free),
];

/// The mangled names of `new` and `delete` are one of these, and then one of the endings below.
const NEW: [&str; 2] = ["_Znwm", "_Znam"];
const NEW_ENDINGS: [&str; 4] = ["", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t"];
const DELETE: [&str; 2] = ["_ZdlPv", "_ZdaPv"];
const DELETE_ENDINGS: [&str; 4] = ["", "m", "St11align_val_t", "mSt11align_val_t"];

const RUST_REALLOC: &str = "*__rust_realloc";

/// Rust calls its global allocator, whichever that is, through these. They are compiled with the program.
const RUST: [(&str, Effect); 4] = [
    (RUST_REALLOC, Effect::Reallocate(Size::Argument(3))),
    ("*__rust_alloc", Effect::Allocate(Size::Argument(0))),
    ("*__rust_alloc_zeroed", Effect::Allocate(Size::Argument(0))),
    ("*__rust_dealloc", Effect::Free),
];

/// Link-time optimisation may leave only `__rust_realloc`, which then shows the functions that do the others' work.
const RUST_REALLOC_PARTS: [Effect; 2] = [Effect::Allocate(Size::Argument(3)), Effect::Free];

/// Link-time optimisation may also leave only the methods of `GlobalAlloc`. A `Layout` comes as its alignment and then its size.
const RUST_METHODS: [(&str, Effect); 3] = [
    ("alloc", Effect::Allocate(Size::Argument(2))),
    ("alloc_zeroed", Effect::Allocate(Size::Argument(2))),
    ("dealloc", Effect::FreeAsMethod),
];

/// The patterns of a method's symbols, in Rust's two ways of mangling.
fn mangled(method: &str) -> [String; 2] {
    let length = method.len();
    [format!("_ZN*GlobalAlloc$GT${length}{method}17h*"), format!("_RNvX*11GlobalAlloc{length}{method}*")]
}

/// Asks the recorder to watch the allocators, and returns the effect of each watched function.
pub fn watch(options: &mut Options) -> Vec<Effect> {
    let c =
        PREFIXES.into_iter().flat_map(|prefix| C_FUNCTIONS.map(|(name, effect)| (format!("{prefix}{name}"), effect)));
    let mimalloc =
        MIMALLOC.into_iter().flat_map(|(names, effect)| names.iter().map(move |name| (format!("mi_{name}"), effect)));
    let operators = |names: [&'static str; 2], endings: [&'static str; 4], effect| {
        names.into_iter().flat_map(move |name| endings.map(|ending| (format!("{name}{ending}"), effect)))
    };
    let external = c
        .chain(mimalloc)
        .chain(SNMALLOC.map(|(name, effect)| (name.into(), effect)))
        .chain(operators(NEW, NEW_ENDINGS, Effect::Allocate(Size::Argument(0))))
        .chain(operators(DELETE, DELETE_ENDINGS, Effect::Free))
        .chain([("_Unwind_RaiseException".into(), Effect::Throw)]);
    let watch = |name, effect: Effect, linkage| (Watch { name, size: effect.size(), linkage }, effect);
    let external = external.map(|(name, effect)| watch(name, effect, Linkage::External));
    let methods = RUST_METHODS.into_iter().flat_map(|(name, effect)| mangled(name).map(|name| (name, effect)));
    let internal = RUST.into_iter().map(|(name, effect)| (name.into(), effect)).chain(methods);
    let internal = internal.map(|(name, effect)| watch(name, effect, Linkage::Internal));
    // These come last, so that a function which gets the old block too is taken as `realloc` itself.
    let parts = RUST_REALLOC_PARTS.map(|effect| watch(RUST_REALLOC.into(), effect, Linkage::CalledByRealloc));
    let effects: Vec<Effect>;
    (options.watch, effects) = external.chain(internal).chain(parts).unzip();
    effects
}

impl Effect {
    fn size(self) -> Size {
        match self {
            Self::Allocate(size) | Self::Reallocate(size) => size,
            Self::AllocateWords => Size::Argument(0),
            Self::Free | Self::FreeAsMethod | Self::Throw => Size::None,
        }
    }

    /// How much a call with these arguments asks for.
    pub fn bytes(self, arguments: [u64; 4]) -> u64 {
        let argument = |number: u8| arguments[usize::from(number)];
        match self.size() {
            Size::None => 0,
            Size::Argument(number) if matches!(self, Self::AllocateWords) => {
                argument(number).saturating_mul(WORD_BYTES)
            }
            Size::Argument(number) | Size::Stored(number) => argument(number),
            Size::Product(first, second) => argument(first).saturating_mul(argument(second)),
        }
    }
}

/// A call of an allocator that hasn't returned. The calls that it makes of other allocators are part of it.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub result_place: ResultPlace,
    pub stack_pointer: u64,
    pub bytes: u64,
    pub data: DataId,
    /// The address of the block that it will free if it succeeds.
    pub replaced: Option<u64>,
}
