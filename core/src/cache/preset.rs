//! The data caches of some microcontrollers.

use super::{CacheConfig, Policies, Replacement, StoreMiss, Ways, WritePolicy};

/// A field of a [`CacheConfig`].
///
/// ```
/// use tilewright_core::cache::{Field, Preset};
///
/// assert!(Preset::CORTEX_M7.guessed.contains(&Field::Policy));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[allow(missing_docs, reason = "named as `--cache` names them")]
pub enum Field {
    Size,
    Ways,
    Line,
    Policy,
    Write,
    Miss,
}

impl Field {
    /// Its key in the text of a [`CacheConfig`].
    pub const fn name(self) -> &'static str {
        match self {
            Self::Size => "size",
            Self::Ways => "ways",
            Self::Line => "line",
            Self::Policy => "policy",
            Self::Write => "write",
            Self::Miss => "miss",
        }
    }
}

/// A chip's data cache. Where a chip replaces at random, the model's generator is not the chip's.
///
/// ```
/// use tilewright_core::cache::Preset;
///
/// assert_eq!(Preset::named("Cortex_M7").map(|preset| preset.config.size()), Some(16 * 1024));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Preset {
    /// The name that `--cache` takes.
    pub name: &'static str,
    /// The cache.
    pub config: CacheConfig,
    /// The fields that its maker's documents don't settle.
    pub guessed: &'static [Field],
}

const RANDOM: Replacement = Replacement::Random { seed: 0 };

impl Preset {
    /// The Cortex-M7 with 16 KiB, as on the STM32H743, in write-back, write-allocate memory.
    pub const CORTEX_M7: Self = Self::new(
        "cortex-m7",
        16,
        4,
        32,
        Policies::new(RANDOM, WritePolicy::Back, StoreMiss::Allocate),
        &[Field::Policy],
    );

    /// The Cortex-M7 with 32 KiB, as on the i.MX RT1050.
    pub const CORTEX_M7_32K: Self =
        Self::new("cortex-m7-32k", 32, 4, 32, Self::CORTEX_M7.config.policies, &[Field::Policy]);

    /// The ESP32-S3, as ESP-IDF sets it up by default.
    pub const ESP32_S3: Self = Self::new(
        "esp32-s3",
        32,
        8,
        32,
        Policies::new(Replacement::Lru, WritePolicy::Back, StoreMiss::Fetch),
        &[Field::Policy, Field::Miss],
    );

    /// The RP2040's execute-in-place cache. Its flash is read-only, so the handling of stores is a stand-in.
    pub const RP2040: Self = Self::new(
        "rp2040",
        16,
        2,
        8,
        Policies::new(RANDOM, WritePolicy::Through, StoreMiss::Around),
        &[Field::Ways, Field::Policy, Field::Write, Field::Miss],
    );

    /// The RP2350's execute-in-place cache.
    pub const RP2350: Self =
        Self::new("rp2350", 16, 2, 8, Policies::new(RANDOM, WritePolicy::Back, StoreMiss::Fetch), &[]);

    /// Every preset.
    pub const ALL: &'static [Self] =
        &[Self::CORTEX_M7, Self::CORTEX_M7_32K, Self::ESP32_S3, Self::RP2040, Self::RP2350];

    /// The preset with this name. Letter case, hyphens and underscores don't matter.
    pub fn named(name: &str) -> Option<&'static Self> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.trim().bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        Self::ALL.iter().find(|preset| letters(preset.name).eq(letters(name)))
    }

    /// Evaluated only at compile time, where a bad geometry fails the build.
    const fn new(
        name: &'static str,
        kib: u64,
        ways: u64,
        line: u64,
        policies: Policies,
        guessed: &'static [Field],
    ) -> Self {
        let Ok(config) = CacheConfig::new(kib * 1024, Ways::Count(ways), line) else { panic!("bad geometry") };
        let Ok(config) = config.with_policies(policies) else { panic!("bad policies") };
        Self { name, config, guessed }
    }
}
