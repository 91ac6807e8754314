//! The allocators' functions, and what a call of each does to the heap.

use tilewright_model::stream::DataId;
use tilewright_recorder::{Options, Size};

/// What a watched function does. Its arguments are numbered from 0.
#[derive(Clone, Copy)]
pub enum Effect {
    /// It returns a new block, or stores its address through a pointer.
    Allocate(Size),
    /// It returns a block that takes the place of its first argument.
    Reallocate(Size),
    /// It frees its first argument.
    Free,
    /// It throws an exception, so the allocator that has called it never returns.
    Throw,
}

/// The functions of the C library, jemalloc and mimalloc, each of which may have any of the [`PREFIXES`].
const C_FUNCTIONS: [(&str, Effect); 21] = [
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
    ("zalloc", Effect::Allocate(Size::Argument(0))),
    ("malloc_small", Effect::Allocate(Size::Argument(0))),
    ("malloc_aligned", Effect::Allocate(Size::Argument(0))),
    ("zalloc_aligned", Effect::Allocate(Size::Argument(0))),
    ("realloc_aligned", Effect::Reallocate(Size::Argument(1))),
    ("free_size", Effect::Free),
];
/// The last few of those are mimalloc's alone, and without its prefix may be anybody's.
const MIMALLOC_ONLY: usize = 6;
const PREFIXES: [&str; 4] = ["mi_", "", "je_", "_rjem_"];

/// The mangled names of `new` and `delete` are one of these, and then one of the endings below.
const NEW: [&str; 2] = ["_Znwm", "_Znam"];
const NEW_ENDINGS: [&str; 4] = ["", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t"];
const DELETE: [&str; 2] = ["_ZdlPv", "_ZdaPv"];
const DELETE_ENDINGS: [&str; 4] = ["", "m", "St11align_val_t", "mSt11align_val_t"];

/// Rust calls its global allocator, whichever that is, through the first four.
const OTHERS: [(&str, Effect); 5] = [
    ("*__rust_realloc", Effect::Reallocate(Size::Argument(3))),
    ("*__rust_alloc", Effect::Allocate(Size::Argument(0))),
    ("*__rust_alloc_zeroed", Effect::Allocate(Size::Argument(0))),
    ("*__rust_dealloc", Effect::Free),
    ("_Unwind_RaiseException", Effect::Throw),
];

/// Asks the recorder to watch the allocators, and returns the effect of each watched function.
pub fn watch(options: &mut Options) -> Vec<Effect> {
    let c = PREFIXES.into_iter().enumerate().flat_map(|(position, prefix)| {
        let count = C_FUNCTIONS.len() - if position == 0 { 0 } else { MIMALLOC_ONLY };
        C_FUNCTIONS[..count].iter().map(move |&(name, effect)| (format!("{prefix}{name}"), effect))
    });
    let operators = |names: [&'static str; 2], endings: [&'static str; 4], effect| {
        names.into_iter().flat_map(move |name| endings.map(|ending| (format!("{name}{ending}"), effect)))
    };
    let all = c
        .chain(operators(NEW, NEW_ENDINGS, Effect::Allocate(Size::Argument(0))))
        .chain(operators(DELETE, DELETE_ENDINGS, Effect::Free))
        .chain(OTHERS.map(|(name, effect)| (name.into(), effect)));
    let effects: Vec<Effect>;
    (options.watch, effects) = all.unzip();
    options.watched_sizes = effects.iter().map(|effect| effect.size()).collect();
    effects
}

impl Effect {
    pub fn size(self) -> Size {
        match self {
            Self::Allocate(size) | Self::Reallocate(size) => size,
            Self::Free | Self::Throw => Size::None,
        }
    }

    pub fn stores_its_result(self) -> bool {
        matches!(self.size(), Size::Stored(_))
    }

    /// How much a call with these arguments asks for.
    pub fn bytes(self, arguments: [u64; 4]) -> u64 {
        let argument = |number: u8| arguments[usize::from(number)];
        match self.size() {
            Size::None => 0,
            Size::Argument(number) | Size::Stored(number) => argument(number),
            Size::Product(first, second) => argument(first).saturating_mul(argument(second)),
        }
    }
}

/// A call of an allocator that hasn't returned. The calls that it makes of other allocators are part of it.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub effect: Effect,
    pub stack_pointer: u64,
    pub bytes: u64,
    pub data: DataId,
    /// The address of the block that it will free if it succeeds.
    pub replaced: Option<u64>,
}
