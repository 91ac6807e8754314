//! Decides which part of each burst of a sampled run is counted, and what share of the run that is.

use tilewright_model::stream::Counting;
use tilewright_recorder::{Purpose, Sampling};

/// A burst is long enough to refill L2 in its first half, which isn't counted.
pub const SAMPLING: Sampling = Sampling { burst: 3_000_000, pause: 297_000_000 };
const WARM_UP: u64 = SAMPLING.burst / 2;

/// All its counts are of instructions.
pub struct Sampler {
    /// The number of the latest burst, and how many had been recorded when its warm-up will be over.
    burst: u64,
    warm_at: u64,
    earlier_bursts: u64,
    /// How many had been recorded at the last look, and whether those since are counted.
    seen: u64,
    counting: Counting,
    counted: u64,
    skipped: u64,
}

impl Sampler {
    /// The first burst needs no warm-up, because a run really starts with cold caches.
    pub fn new() -> Self {
        Self { burst: 0, warm_at: 0, earlier_bursts: 0, seen: 0, counting: Counting::On, counted: 0, skipped: 0 }
    }

    /// The recorder numbers the bursts of each program from 0.
    pub fn start_program(&mut self) {
        self.earlier_bursts += std::mem::take(&mut self.burst);
        self.warm_at = 0;
    }

    pub fn skip(&mut self, instructions: u64) {
        self.skipped += instructions;
    }

    /// Takes the instructions that have been recorded so far, and the purpose of the current thread's burst. Returns
    /// whether what follows is counted.
    pub fn counting(&mut self, recorded: u64, purpose: Purpose) -> Counting {
        let since = recorded - std::mem::replace(&mut self.seen, recorded);
        self.counted += if self.counting == Counting::On { since } else { 0 };
        if let Purpose::Sample { number } = purpose
            && number > self.burst
        {
            (self.burst, self.warm_at) = (number, recorded + WARM_UP);
        }
        let is_counted = purpose != Purpose::WatchedCall && recorded >= self.warm_at;
        self.counting = if is_counted { Counting::On } else { Counting::Off };
        self.counting
    }

    pub fn bursts(&self) -> u64 {
        self.earlier_bursts + self.burst + 1
    }

    /// The share of the run that was counted. `recorded` is its number of recorded instructions.
    pub fn share(&mut self, recorded: u64) -> f64 {
        self.counting(recorded, Purpose::WatchedCall);
        self.counted.max(1) as f64 / (recorded + self.skipped).max(1) as f64
    }
}

/// The memory that these processes have between them, without the recorder's. It is `None` if they have all ended.
pub fn resident_bytes(pids: impl Iterator<Item = u32>) -> Option<u64> {
    const PAGE_BYTES: u64 = 4096;
    /// The recorder's code, tables and ring take about this much in each process.
    const RECORDERS_BYTES: u64 = 8 << 20;
    let pages =
        |pid| std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?.split(' ').nth(1)?.parse::<u64>().ok();
    let running = pids.filter_map(pages).filter(|&pages| pages > 0);
    running.map(|pages| (pages * PAGE_BYTES).saturating_sub(RECORDERS_BYTES)).reduce(u64::saturating_add)
}
