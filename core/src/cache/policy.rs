//! The policies of a cache: replacement, writing, and the handling of a store that misses.

/// Which line is evicted from a full set.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, Replacement};
///
/// let config: CacheConfig = "size=1K,ways=4,line=32,policy=random,seed=7".parse()?;
/// assert_eq!(config.policies().replacement, Replacement::Random { seed: 7 });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Replacement {
    /// The least recently used line.
    #[default]
    Lru,
    /// The line that was filled first.
    Fifo,
    /// Tree pseudo-LRU: follows a binary tree of bits, each pointing away from the half that was used last. Needs a
    /// power of two of ways.
    Plru,
    /// Way `⌊(x >> 32) · ways / 2³²⌋`, where `x` is the next output of SplitMix64. Each level has its own generator,
    /// and draws once for each eviction.
    Random {
        /// The generator's first state.
        seed: u64,
    },
}

/// When a store reaches the level below.
///
/// ```
/// use tilewright_core::cache::{Preset, WritePolicy};
///
/// assert_eq!(Preset::CORTEX_M7.config.policies().write, WritePolicy::Back);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum WritePolicy {
    /// Write-back: when its line is evicted or cleaned.
    #[default]
    Back,
    /// Write-through: at once, and with the store's own size. No line is ever dirty.
    Through,
}

/// What a store does when it misses.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, StoreMiss};
///
/// assert_eq!("size=1K,ways=4,line=32,miss=around".parse::<CacheConfig>()?.policies().miss, StoreMiss::Around);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StoreMiss {
    /// The line is allocated. It is also fetched, unless the store overwrites all of it.
    #[default]
    Allocate,
    /// The line is allocated and always fetched.
    Fetch,
    /// The store goes to the level below, and no line is allocated.
    Around,
}

/// The three policies of a cache. By default LRU, write-back and allocating.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, Policies, Replacement, StoreMiss, Ways, WritePolicy};
///
/// let policies = Policies::new(Replacement::Fifo, WritePolicy::Through, StoreMiss::Allocate);
/// let config = CacheConfig::new(1024, Ways::Count(2), 32)?.with_policies(policies)?;
/// assert_eq!(config.to_string(), "size=1K,ways=2,line=32,policy=fifo,write=through");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Policies {
    /// The choice of victim.
    pub replacement: Replacement,
    /// Write-back or write-through.
    pub write: WritePolicy,
    /// The handling of a store miss.
    pub miss: StoreMiss,
}

impl Policies {
    /// How every cache handles a store to a write-through region of memory.
    #[doc(hidden)]
    pub const WRITE_AROUND: Self = Self::new(Replacement::Lru, WritePolicy::Through, StoreMiss::Around);

    /// Combines the three policies. Every combination is allowed.
    pub const fn new(replacement: Replacement, write: WritePolicy, miss: StoreMiss) -> Self {
        Self { replacement, write, miss }
    }
}

/// Advances SplitMix64 and scales its output to `0..bound`.
// In firmware, inlining this makes its callers' stack frames too large for a Cortex-M0.
#[cfg_attr(not(target_os = "none"), inline)]
pub fn draw(state: &mut u64, bound: u32) -> u32 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mut x = *state;
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^= x >> 31;
    (((x >> 32) * u64::from(bound)) >> 32) as u32
}
