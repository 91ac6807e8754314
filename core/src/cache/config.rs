//! A checked description of a hardware cache.

use core::fmt;

use super::{Policies, Replacement, StoreMiss, WritePolicy};

pub(super) const MAX_LEVELS: usize = 4;

/// The associativity: how many lines share a set.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, Ways};
///
/// assert_eq!(CacheConfig::new(1024, Ways::Count(2), 32)?.sets(), 16);
/// assert_eq!(CacheConfig::new(1024, Ways::Full, 32)?.sets(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Ways {
    /// Each set holds this many lines.
    Count(u64),
    /// One set holds all the lines, so the cache is fully associative.
    Full,
}

/// The geometry and policies of one level. Its `Display` is the text that `--cache` takes.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, Ways};
///
/// let config: CacheConfig = "size=32K,ways=8,line=64".parse()?;
/// assert_eq!(config, CacheConfig::new(32 * 1024, Ways::Count(8), 64)?);
/// assert_eq!((config.sets(), config.lines()), (64, 512));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CacheConfig {
    pub(super) sets: u32,
    pub(super) ways: u32,
    pub(super) line_shift: u32,
    pub(super) policies: Policies,
}

impl CacheConfig {
    /// The most lines in a level: 1 GiB of 64-byte lines.
    pub const MAX_LINES: u64 = 1 << 24;
    /// The longest line, in bytes.
    pub const MAX_LINE_BYTES: u64 = 1 << 16;

    /// A cache of `size` bytes with lines of `line` bytes, and the default [`Policies`].
    pub const fn new(size: u64, ways: Ways, line: u64) -> Result<Self, ConfigError> {
        if !line.is_power_of_two() || line > Self::MAX_LINE_BYTES {
            return Err(ConfigError::Line(line));
        }
        let lines = size / line;
        if lines > Self::MAX_LINES {
            return Err(ConfigError::TooLarge { lines });
        }
        let ways = match ways {
            Ways::Count(0) => return Err(ConfigError::NoWays),
            Ways::Count(ways) => ways,
            Ways::Full if lines == 0 => 1,
            Ways::Full => lines,
        };
        if lines == 0 || !size.is_multiple_of(line) || !lines.is_multiple_of(ways) {
            return Err(ConfigError::Size { size, ways, line });
        }
        let policies = Policies::new(Replacement::Lru, WritePolicy::Back, StoreMiss::Allocate);
        Ok(Self { sets: (lines / ways) as u32, ways: ways as u32, line_shift: line.trailing_zeros(), policies })
    }

    /// The same geometry with other policies.
    pub const fn with_policies(self, policies: Policies) -> Result<Self, ConfigError> {
        if matches!(policies.replacement, Replacement::Plru) && !self.ways.is_power_of_two() {
            return Err(ConfigError::PlruWays(self.ways));
        }
        Ok(Self { policies, ..self })
    }

    /// The capacity in bytes.
    pub const fn size(&self) -> u64 {
        (self.lines() as u64) << self.line_shift
    }

    /// The length of a line in bytes.
    #[inline]
    pub const fn line_bytes(&self) -> u64 {
        1 << self.line_shift
    }

    /// The capacity in lines, which is the number of [`Slot`](super::Slot)s that it needs.
    pub const fn lines(&self) -> usize {
        self.sets as usize * self.ways as usize
    }

    /// The number of sets. A line's set is its number modulo this.
    pub const fn sets(&self) -> usize {
        self.sets as usize
    }

    /// The number of lines in a set.
    pub const fn ways(&self) -> usize {
        self.ways as usize
    }

    /// The policies for replacement and for stores.
    pub const fn policies(&self) -> Policies {
        self.policies
    }
}

impl fmt::Display for CacheConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size() {
            size if size % (1 << 20) == 0 => write!(f, "size={}M", size >> 20)?,
            size if size % (1 << 10) == 0 => write!(f, "size={}K", size >> 10)?,
            size => write!(f, "size={size}")?,
        }
        match self.sets {
            1 => f.write_str(",ways=full")?,
            _ => write!(f, ",ways={}", self.ways)?,
        }
        write!(f, ",line={}", self.line_bytes())?;
        match self.policies.replacement {
            Replacement::Lru => {}
            Replacement::Fifo => f.write_str(",policy=fifo")?,
            Replacement::Plru => f.write_str(",policy=plru")?,
            Replacement::Random { seed: 0 } => f.write_str(",policy=random")?,
            Replacement::Random { seed } => write!(f, ",policy=random,seed={seed}")?,
        }
        if self.policies.write == WritePolicy::Through {
            f.write_str(",write=through")?;
        }
        match self.policies.miss {
            StoreMiss::Allocate => Ok(()),
            StoreMiss::Fetch => f.write_str(",miss=fetch"),
            StoreMiss::Around => f.write_str(",miss=around"),
        }
    }
}

/// Why a cache can't be built.
///
/// ```
/// use tilewright_core::cache::{CacheConfig, ConfigError, Ways};
///
/// assert_eq!(CacheConfig::new(960, Ways::Full, 48), Err(ConfigError::Line(48)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ConfigError {
    /// This line length is not a power of two, or is above [`CacheConfig::MAX_LINE_BYTES`].
    Line(u64),
    /// There are 0 ways.
    NoWays,
    /// The size is not a whole, positive number of sets.
    Size {
        /// The size in bytes.
        size: u64,
        /// The number of ways.
        ways: u64,
        /// The line size in bytes.
        line: u64,
    },
    /// There are more lines than [`CacheConfig::MAX_LINES`].
    TooLarge {
        /// The lines asked for.
        lines: u64,
    },
    /// Tree-PLRU was asked for with this many ways, which is not a power of two.
    PlruWays(u32),
    /// A hierarchy was given this many levels: none, or more than four.
    Levels(usize),
    /// Too few slots, or too few words for the line data.
    Storage {
        /// The length needed.
        needed: u64,
        /// The length given.
        len: usize,
    },
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Line(line) => {
                write!(f, "line={line} must be a power of two from 1 to {}", CacheConfig::MAX_LINE_BYTES)
            }
            Self::NoWays => f.write_str("ways=0 must be at least 1"),
            Self::Size { size, ways, line } => {
                let set = u128::from(ways) * u128::from(line);
                write!(f, "size={size} must be a positive multiple of ways × line = {ways} × {line} = {set} bytes")
            }
            Self::TooLarge { lines } => {
                write!(f, "the cache has {lines} lines; the limit is {}", CacheConfig::MAX_LINES)
            }
            Self::PlruWays(ways) => write!(f, "policy=plru needs a power of two of ways, not {ways}"),
            Self::Levels(levels) => {
                write!(f, "{levels} cache levels were given; there must be 1 to {MAX_LEVELS}")
            }
            Self::Storage { needed, len } => {
                write!(f, "the cache needs storage of length {needed} but was given {len}")
            }
        }
    }
}

impl core::error::Error for ConfigError {}
