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
    Prefetch,
    Latency,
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
            Self::Prefetch => "prefetch",
            Self::Latency => "latency",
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
    /// The chip or core that it describes.
    pub chip: &'static str,
    /// Where the fields that aren't guessed come from.
    pub source: &'static str,
}

const RANDOM: Replacement = Replacement::Random { seed: 0 };
const CORTEX_M_POLICIES: Policies = Policies::new(RANDOM, WritePolicy::Back, StoreMiss::Allocate);

impl Preset {
    /// The Cortex-M7 with 16 KiB, as on the STM32H743, in write-back, write-allocate memory.
    ///
    /// The real core stops allocating on a store once three lines in a row have been wholly written before their fills
    /// ended. That depends on timing, so the model always allocates, and `miss` counts as guessed.
    pub const CORTEX_M7: Self = Self {
        name: "cortex-m7",
        config: config(16, 4, 32, CORTEX_M_POLICIES),
        guessed: &[Field::Policy, Field::Miss],
        chip: "Cortex-M7 with 16 KiB, as in the STM32H743. Unlike the model, it stops allocating on stores after three \
                   wholly written lines",
        source: "Arm's Cortex-M7 reference manual (DDI 0489F), §3.3.4 and §5.9",
    };

    /// The Cortex-M7 with 32 KiB, as on the i.MX RT1050.
    pub const CORTEX_M7_32K: Self = Self {
        name: "cortex-m7-32k",
        config: config(32, 4, 32, CORTEX_M_POLICIES),
        chip: "Cortex-M7 with 32 KiB, as in the i.MX RT1050 and RT1060",
        ..Self::CORTEX_M7
    };

    /// The Cortex-M7 of the STM32F74x and F75x, with 4 KiB.
    pub const STM32F746: Self = Self {
        name: "stm32f746",
        config: config(4, 4, 32, CORTEX_M_POLICIES),
        chip: "Cortex-M7 in the STM32F74x and F75x",
        source: "as for cortex-m7, with the size from ST's RM0385, §2.1",
        ..Self::CORTEX_M7
    };

    /// The Cortex-M7 of the STM32F76x and F77x, with 16 KiB.
    pub const STM32F767: Self = Self {
        name: "stm32f767",
        chip: "Cortex-M7 in the STM32F76x and F77x",
        source: "as for cortex-m7, with the size from ST's RM0410, §2.1",
        ..Self::CORTEX_M7
    };

    /// The Cortex-M55 with 32 KiB. Every field is a guess, and a chip may have from 4 to 64 KiB.
    pub const CORTEX_M55: Self = Self {
        name: "cortex-m55",
        config: config(32, 4, 32, CORTEX_M_POLICIES),
        guessed: &[Field::Size, Field::Ways, Field::Line, Field::Policy, Field::Write, Field::Miss],
        chip: "Cortex-M55; the chip maker chooses from 4 to 64 KiB",
        source: "none; these are the commonly quoted figures",
    };

    /// The Cortex-M85, with the same guesses as for the Cortex-M55.
    pub const CORTEX_M85: Self =
        Self { name: "cortex-m85", chip: "Cortex-M85; the chip maker chooses from 4 to 64 KiB", ..Self::CORTEX_M55 };

    /// The ESP32-S3, at the size that ESP-IDF sets by default.
    pub const ESP32_S3: Self = Self {
        name: "esp32-s3",
        config: config(32, 4, 32, Policies::new(Replacement::Fifo, WritePolicy::Back, StoreMiss::Fetch)),
        guessed: &[Field::Policy, Field::Miss],
        chip: "ESP32-S3, at ESP-IDF's default size and line",
        source: "the datasheet, §4.1.2.3. FIFO is inferred from the counter in each tag (ESP-IDF, esp32s3/rom/cache.h)",
    };

    /// The RP2040's execute-in-place cache. Its flash is read-only, so the handling of stores is a stand-in.
    pub const RP2040: Self = Self {
        name: "rp2040",
        config: config(16, 2, 8, Policies::new(RANDOM, WritePolicy::Through, StoreMiss::Around)),
        guessed: &[Field::Policy, Field::Write, Field::Miss],
        chip: "RP2040, its read-only cache of flash",
        source: "the RP2040 datasheet, §2.6.3.2",
    };

    /// The RP2350's execute-in-place cache.
    pub const RP2350: Self = Self {
        name: "rp2350",
        config: config(16, 2, 8, Policies::new(RANDOM, WritePolicy::Back, StoreMiss::Fetch)),
        guessed: &[],
        chip: "RP2350, its cache of flash and PSRAM",
        source: "the RP2350 datasheet, §4.4.1",
    };

    /// Every preset.
    pub const ALL: &'static [Self] = &[
        Self::CORTEX_M7,
        Self::CORTEX_M7_32K,
        Self::ESP32_S3,
        Self::RP2040,
        Self::RP2350,
        Self::STM32F746,
        Self::STM32F767,
        Self::CORTEX_M55,
        Self::CORTEX_M85,
    ];

    /// The preset with this name. Letter case, hyphens and underscores don't matter.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|preset| is_same_name(preset.name, name))
    }
}

/// Compares two names without regard to letter case, hyphens and underscores.
pub fn is_same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.trim().bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

/// This is evaluated only at compile time, where a bad geometry fails the build.
const fn config(kib: u64, ways: u64, line: u64, policies: Policies) -> CacheConfig {
    let Ok(config) = CacheConfig::new(kib * 1024, Ways::Count(ways), line) else { panic!("bad geometry") };
    let Ok(config) = config.with_policies(policies) else { panic!("bad policies") };
    config
}
