//! Reads a cache from text such as `size=32K,ways=8,line=64`.

use core::fmt;
use core::str::FromStr;

use super::{CacheConfig, ConfigError, Policies, Preset, Replacement, StoreMiss, Ways, WritePolicy};

/// Why a text doesn't describe a cache.
///
/// ```
/// use tilewright_core::cache::CacheConfig;
///
/// let error = "size=32K,ways=many,line=64".parse::<CacheConfig>().unwrap_err();
/// assert_eq!(error.to_string(), "ways=many must be a whole number from 1, or full");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Cause);

/// The start of the text that is at fault.
type Excerpt = heapless::String<48>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    Config(ConfigError),
    UnknownPreset(Excerpt),
    UnknownKey(Excerpt),
    Repeated(&'static str),
    Missing(&'static str),
    Value { key: &'static str, value: Excerpt, expected: &'static str },
    IdleSeed,
}

fn excerpt(text: &str) -> Excerpt {
    let mut excerpt = Excerpt::new();
    let _ = text.chars().try_for_each(|letter| excerpt.push(letter));
    excerpt
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Config(error) => error.fmt(f),
            Cause::UnknownPreset(name) => {
                write!(f, "`{name}` is neither KEY=VALUE nor a preset; the presets are")?;
                Preset::ALL.iter().try_for_each(|preset| write!(f, " {}", preset.name))
            }
            Cause::UnknownKey(key) => {
                write!(f, "unknown key `{key}`; the keys are size, ways, line, policy, seed, write and miss")
            }
            Cause::Repeated(key) => write!(f, "`{key}` is given twice"),
            Cause::Missing(key) => {
                write!(f, "`{key}` is missing; size, ways and line are required, as in size=32K,ways=8,line=64")
            }
            Cause::Value { key, value, expected } => write!(f, "{key}={value} must be {expected}"),
            Cause::IdleSeed => f.write_str("a seed goes only with policy=random"),
        }
    }
}

impl core::error::Error for ParseError {}

/// Reads the text that `Display` writes and that `--cache` takes, or the name of a [`Preset`]. Letter case, spaces
/// and the order of the keys don't matter.
impl FromStr for CacheConfig {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.contains('=') {
            return parse_keys(text).map_err(ParseError);
        }
        Preset::named(text).map(|preset| preset.config).ok_or(ParseError(Cause::UnknownPreset(excerpt(text.trim()))))
    }
}

/// Reads a whole number of bytes, which may end in a binary `K`, `M`, `G` or `T`, with or without `B` or `iB`.
#[doc(hidden)]
pub fn parse_bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.trim().split_at(text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let shift = match unit.as_bytes() {
        [] | [b'b' | b'B'] => 0,
        [prefix] | [prefix, b'b' | b'B'] | [prefix, b'i' | b'I', b'b' | b'B'] => {
            10 * (1 + b"kmgt".iter().position(|known| known.eq_ignore_ascii_case(prefix))?)
        }
        _ => return None,
    };
    digits.trim_end().parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// A key, and its value if the text gives one.
#[derive(Clone, Copy)]
struct Setting<'a> {
    key: &'static str,
    value: Option<&'a str>,
}

impl Setting<'_> {
    fn read<T>(self, expected: &'static str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Cause> {
        let read = |value| parse(value).ok_or_else(|| Cause::Value { key: self.key, value: excerpt(value), expected });
        self.value.map(read).transpose()
    }

    fn choose<T: Copy + Default>(self, expected: &'static str, choices: &[(&str, T)]) -> Result<T, Cause> {
        let named = |value: &str| Some(choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value))?.1);
        Ok(self.read(expected, named)?.unwrap_or_default())
    }
}

fn parse_keys(text: &str) -> Result<CacheConfig, Cause> {
    let mut settings =
        ["size", "ways", "line", "policy", "seed", "write", "miss"].map(|key| Setting { key, value: None });
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let setting = settings.iter_mut().find(|setting| setting.key.eq_ignore_ascii_case(key.trim()));
        let setting = setting.ok_or_else(|| Cause::UnknownKey(excerpt(key.trim())))?;
        if setting.value.replace(value.trim()).is_some() {
            return Err(Cause::Repeated(setting.key));
        }
    }
    let [size, ways, line, policy, seed, write, miss] = settings;

    let seed = seed.read("a whole number below 2^64", |text| text.parse().ok())?;
    let (plru, random) = (Replacement::Plru, Replacement::Random { seed: seed.unwrap_or(0) });
    let policies = [
        ("lru", Replacement::Lru),
        ("fifo", Replacement::Fifo),
        ("plru", plru),
        ("tree-plru", plru),
        ("random", random),
    ];
    let replacement = policy.choose("lru, fifo, plru or random", &policies)?;
    if seed.is_some() && replacement != random {
        return Err(Cause::IdleSeed);
    }
    let write = write.choose("back or through", &[("back", WritePolicy::Back), ("through", WritePolicy::Through)])?;
    let misses = [("allocate", StoreMiss::Allocate), ("fetch", StoreMiss::Fetch), ("around", StoreMiss::Around)];
    let policies = Policies::new(replacement, write, miss.choose("allocate, fetch or around", &misses)?);

    let bytes = |setting: Setting<'_>| {
        setting
            .read("a whole number of bytes below 2^64, such as 64, 32K or 1M", parse_bytes)?
            .ok_or(Cause::Missing(setting.key))
    };
    let count = |text: &str| {
        if text.eq_ignore_ascii_case("full") { Some(Ways::Full) } else { text.parse().ok().map(Ways::Count) }
    };
    let (size, ways) =
        (bytes(size)?, ways.read("a whole number from 1, or full", count)?.ok_or(Cause::Missing("ways"))?);
    CacheConfig::new(size, ways, bytes(line)?).and_then(|config| config.with_policies(policies)).map_err(Cause::Config)
}
