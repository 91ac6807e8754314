//! How quickly a workstation's memory system answers, for the estimate of a program's time.

use super::description::Machine;

/// How quickly a level of cache, or memory, supplies lines to one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Supply {
    /// The cycles that one load waits for its line.
    pub latency: u32,
    /// The lines in a thousand cycles, for independent loads at random places.
    pub scattered: u32,
    /// The same if each of those lines is also written, and so has to go back.
    pub written: u32,
    /// The lines in a thousand cycles, for a stream that the prefetchers follow.
    pub streamed: u32,
}

/// How the first level copes with more lines than one of its sets can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collisions {
    /// The lines in a thousand cycles, if very many take turns. Their misses hardly overlap.
    pub rate: u32,
    /// How many of those that take turns still hit. With true LRU, none does.
    pub lines_kept: u32,
}

/// The latencies and bandwidths of a machine. All times are in cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// Entry n is for the lines that miss n + 1 levels.
    pub supplies: [Supply; Machine::MAX_LEVELS],
    /// What a miss in the last TLB adds to a load, if the program's data is far larger than the caches.
    pub page_walk: u32,
    /// The least time from one such miss to the next, even if they are independent and the page tables are in a cache.
    pub page_walk_interval: u32,
    /// The kernel's time for the first use of a page.
    pub page_fault: u32,
    /// The same for as many bytes of a huge page.
    pub huge_page_fault: u32,
    /// The time in which a line moves from one core to another.
    pub line_transfer: u32,
    /// The loads that hit in a thousand cycles. It stands for the width of the whole core.
    pub loads: u32,
    /// For lines that are only read.
    pub colliding_loads: Collisions,
    /// For lines that are written.
    pub colliding_stores: Collisions,
    /// What straddling two lines adds to a thousand stores.
    pub straddling_stores: u32,
    /// Whether the system gives huge pages to all large blocks, without being asked.
    pub has_huge_pages_everywhere: bool,
}

impl Timing {
    /// A core is taken to keep a line that others want for this long, before it waits for a `line_transfer`.
    pub const OWNERSHIP: u32 = 100;

    /// A machine's own latencies, with the overlap that a workstation's core usually achieves.
    pub fn typical(machine: &Machine) -> Self {
        let supply = |missed: usize| {
            let latency = machine.levels.get(missed + 1).map_or(machine.memory_latency, |level| level.latency).max(1);
            let [scattered, streamed] = [6_000, 14_000].map(|overlap| (overlap / latency).clamp(1, 500));
            // A written line has to go back, and takes 1.9 times as long.
            Supply { latency, scattered, written: (scattered * 10 / 19).max(1), streamed }
        };
        // Each overlap is the number of misses in flight, times a thousand.
        let collisions = |overlap: u32| Collisions { rate: overlap / supply(0).latency, lines_kept: 0 };
        Self {
            supplies: std::array::from_fn(supply),
            page_walk: 2 * machine.tlbs.last().map_or(0, |tlb| tlb.penalty()),
            page_walk_interval: 0,
            page_fault: 2_000,
            huge_page_fault: 400,
            line_transfer: 180,
            loads: 3_000,
            colliding_loads: collisions(7_500),
            colliding_stores: collisions(1_000),
            straddling_stores: 700,
            has_huge_pages_everywhere: false,
        }
    }
}
