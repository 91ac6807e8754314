//! Measures what a cache miss costs on a real board, and logs it as a chip file for `tilewright profile --chip`.
//!
//! ```sh
//! cargo run --release --config configs/nucleo-h743zi.toml --features cache --example miss_costs > mine.toml
//! ```
//!
//! Each pattern makes the same number of loads, with the same instructions. So what it takes beyond a pattern that always
//! hits is the cost of its misses, which the core's simulator counts. **This has not run on hardware.**
#![no_std]
#![no_main]

#[cfg_attr(board = "nucleo-h743zi", path = "h743.rs")]
#[cfg_attr(board = "pico", path = "pico.rs")]
#[cfg_attr(not(any(board = "nucleo-h743zi", board = "pico")), path = "other.rs")]
mod board;

use defmt::{println, unwrap};
use static_cell::ConstStaticCell;
use tilewright_boards::counter;
use tilewright_core::cache::CacheConfig;
use tilewright_core::kit::TrafficRig;
use tilewright_core::memory::{AccessKind, Watcher};

const LOADS: usize = 16_384;
/// Each memory that is measured has at least this many bytes that can be read. It is eight times either board's cache.
const SPAN: usize = 128 << 10;
const CACHE: CacheConfig = board::PRESET.config;
const LINE: usize = CACHE.line_bytes() as usize;

type Rig = TrafficRig<{ CACHE.lines() }, 1>;
static RIG: ConstStaticCell<Rig> = ConstStaticCell::new(Rig::new());

/// A memory, by its name in the chip's description.
pub struct Memory {
    name: &'static str,
    address: usize,
}

/// Loads words `stride` bytes apart, wrapping around after `span` bytes, which is a power of two.
#[derive(Clone, Copy)]
struct Pattern {
    name: &'static str,
    stride: usize,
    span: usize,
}

const HITS: Pattern = Pattern { name: "one line", stride: 4, span: LINE };
/// No line is next to the one before it, which a prefetcher or a burst of the flash would make cheaper.
const SCATTERED: Pattern = Pattern { name: "scattered lines", stride: 37 * LINE, span: SPAN };
const PATTERNS: [Pattern; 4] = [
    SCATTERED,
    Pattern { name: "every word", stride: 4, span: SPAN },
    Pattern { name: "half the cache", stride: LINE, span: CACHE.size() as usize / 2 },
    Pattern { name: "a single set", stride: CACHE.size() as usize / CACHE.ways(), span: SPAN },
];

impl Pattern {
    #[inline(always)]
    fn addresses(self, start: usize) -> impl Iterator<Item = usize> {
        (0..LOADS).map(move |step| start + ((step * self.stride) & (self.span - 1)))
    }

    /// On the Pico, code in flash would compete for the cache that is being measured.
    #[cfg_attr(board = "pico", unsafe(link_section = ".data.load_all"))]
    #[inline(never)]
    fn load_all(self, start: usize) {
        for address in self.addresses(start) {
            // SAFETY: the board has `SPAN` readable bytes at `start`, and a load of them changes nothing.
            unsafe { core::ptr::with_exposed_provenance::<u32>(address).read_volatile() };
        }
    }

    /// The cycles of a second pass. The first one warms the cache up.
    fn cycles(self, start: usize) -> u32 {
        self.load_all(start);
        unwrap!(counter::measure(|| self.load_all(start)))
    }

    /// The misses that the core predicts for that second pass.
    fn misses(self, start: usize, rig: &mut Rig) -> u32 {
        let mut meter = unwrap!(rig.start(CACHE));
        for _ in 0..2 {
            meter.reset_counts();
            self.addresses(start).for_each(|address| meter.watch(AccessKind::Load, address as u64, 4));
        }
        meter.finish().total().misses as u32
    }
}

tilewright_boards::entry!(main);

fn main() {
    let rig = RIG.take();
    board::prepare();
    println!("version = 1\nbased_on = \"{=str}\"", board::CHIP);
    for &Memory { name, address } in board::MEMORIES {
        let without_misses = HITS.cycles(address);
        let (stall, misses) =
            (SCATTERED.cycles(address).saturating_sub(without_misses), SCATTERED.misses(address, rig));
        let cost = (stall + misses / 2) / misses;
        println!("\n[memory.{=str}]\nmiss = {}\nsource = \"measured by the miss_costs example\"", name, cost);
        for pattern in PATTERNS {
            let (cycles, misses) = (pattern.cycles(address), pattern.misses(address, rig));
            let predicted = without_misses + cost * misses;
            println!("# {=str}: {} cycles; {} predicted, from {} misses", pattern.name, cycles, predicted, misses);
        }
    }
}
