//! The levels of cache that `--cache` asks for: by a list of keys, by a preset, or as `host`.

use std::str::FromStr;

use tilewright_core::cache::{CacheConfig, ConfigError, Field, ParseError, Policies, Preset, Ways};

use crate::analysis::Simulation;
use tilewright_gemm::internals::{DataCache, data_caches};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("this machine doesn't describe its caches; give size, ways and line")]
    UnknownHost,
}

/// One level of cache, as it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Level {
    pub config: CacheConfig,
    /// Whether it stays fully associative when its size changes.
    ways: Ways,
    /// The fields that neither the user, the system nor the maker's documents gave.
    pub guessed: Vec<Field>,
}

impl Level {
    fn new(size: u64, ways: Ways, line: u64, policies: Policies, guessed: Vec<Field>) -> Result<Self, Error> {
        Ok(Self { config: CacheConfig::new(size, ways, line)?.with_policies(policies)?, ways, guessed })
    }

    pub fn resized(&self, size: u64) -> Result<Self, Error> {
        Self::new(size, self.ways, self.config.line_bytes(), self.config.policies(), self.guessed.clone())
    }

    /// No system says what the policies are, and some leave out the ways or the line.
    fn from_host(cache: &DataCache) -> Result<Self, Error> {
        let line = cache.line_bytes.unwrap_or(64) as u64;
        let lines = cache.bytes as u64 / line;
        let stated = cache.ways.map(|ways| ways as u64).filter(|&ways| lines.is_multiple_of(ways));
        let ways = stated.or_else(|| [8, 4, 2].into_iter().find(|&ways| lines.is_multiple_of(ways))).unwrap_or(1);
        let unknown = [(stated.is_none(), Field::Ways), (cache.line_bytes.is_none(), Field::Line)];
        let unknown = unknown.into_iter().filter_map(|(unknown, field)| unknown.then_some(field));
        let guessed = unknown.chain([Field::Policy, Field::Write, Field::Miss]).collect();
        Self::new(lines * line, Ways::Count(ways), line, Policies::default(), guessed)
    }
}

/// The levels that one `--cache` stands for: several for `host`, otherwise one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Levels(pub Vec<Level>);

impl Levels {
    /// Joins the levels of several flags, and refuses too many.
    pub fn join(flags: &[Self]) -> Result<Self, Error> {
        let levels: Vec<Level> = flags.iter().flat_map(|flag| flag.0.clone()).collect();
        match levels.len() {
            1..=Simulation::MAX_LEVELS => Ok(Self(levels)),
            count => Err(ConfigError::Levels(count).into()),
        }
    }

    /// This machine's data caches.
    pub fn host() -> Result<Self, Error> {
        match data_caches() {
            [] => Err(Error::UnknownHost),
            caches => {
                caches.iter().take(Simulation::MAX_LEVELS).map(Level::from_host).collect::<Result<_, _>>().map(Self)
            }
        }
    }

    pub fn configs(&self) -> Vec<CacheConfig> {
        self.0.iter().map(|level| level.config).collect()
    }
}

impl FromStr for Levels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim().eq_ignore_ascii_case("host") {
            return Self::host();
        }
        let config: CacheConfig = text.parse()?;
        let guessed = Preset::named(text).map_or(Vec::new(), |preset| preset.guessed.to_vec());
        let ways = if text.to_lowercase().contains("full") { Ways::Full } else { Ways::Count(config.ways() as u64) };
        Ok(Self(vec![Level { config, ways, guessed }]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::Union;
    use proptest::string::string_regex;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn config(text: &str) -> Result<CacheConfig, Error> {
        text.parse().map(|levels: Levels| levels.0[0].config)
    }

    #[test]
    fn spelling_does_not_matter() {
        let plain = config("size=32768,ways=8,line=64,policy=lru,write=back,miss=allocate").unwrap();
        assert_eq!((plain.sets(), plain.ways(), plain.line_bytes()), (64, 8, 64));
        assert_eq!(config(" Line=64B, WAYS = 8, size=32 KiB,"), Ok(plain));
        assert_eq!(config("ESP32S3"), Ok(Preset::ESP32_S3.config));
    }

    #[test]
    fn what_the_host_leaves_out_is_marked_as_guessed() {
        let m1 = DataCache { level: 2, bytes: 12 << 20, ways: None, line_bytes: Some(128), sharers: None };
        let level = Level::from_host(&m1).unwrap();
        assert_eq!(level.config.to_string(), "size=12M,ways=8,line=128");
        assert_eq!(level.guessed, [Field::Ways, Field::Policy, Field::Write, Field::Miss]);
    }

    /// Noise, pieces of the grammar in any order, and what is nearly right.
    fn texts() -> impl Strategy<Value = String> {
        let patterns = [
            "[ -~é×İ]{0,30}",
            "((size|ways|line|policy|seed|write|miss|é)?=?([0-9]{0,21}[kKmMtTé]?|full|plru|random|around),?){0,6}",
            "size=(0|1|3|12|64|1024)[KMT]?,ways=(0|1|3|4|full),line=(0|1|3|32|64K)\
             (,policy=(fifo|plru|random,seed=7))?(,write=through)?(,miss=(fetch|around))?",
        ];
        Union::new(patterns.map(|pattern| string_regex(pattern).unwrap()))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_refused_or_reads_back_the_same(text in texts()) {
            match config(&text) {
                Ok(parsed) => prop_assert_eq!(config(&parsed.to_string()), Ok(parsed)),
                Err(error) => prop_assert!(!error.to_string().is_empty()),
            }
        }
    }
}
