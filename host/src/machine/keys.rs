//! Reads lists such as `entries=64,ways=4,page=4K`, in which letter case, spaces and order don't matter.

#[cfg(feature = "cli")]
use tilewright_core::cache::{Caching, MemoryRegion, parse_bytes};

use super::error::Error;

/// The keys of a text with their values. Each key is known, and is given once.
pub(super) struct Keys<'a>(Vec<(&'static str, &'a str)>);

impl<'a> Keys<'a> {
    pub fn parse(text: &'a str, keys: &'static [&'static str]) -> Result<Self, Error> {
        let mut given = Self(Vec::new());
        for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let known = keys.iter().find(|known| known.eq_ignore_ascii_case(key.trim()));
            let key = *known.ok_or_else(|| Error::UnknownKey { key: key.trim().into(), keys })?;
            if given.text(key).is_some() {
                return Err(Error::RepeatedKey(key));
            }
            given.0.push((key, value.trim()));
        }
        Ok(given)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(given, _)| *given == key).map(|&(_, value)| value)
    }

    /// The value of `key`, if it is given. `expected` completes the sentence "It must be…".
    pub fn read<T>(
        &self,
        key: &'static str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let read = |value: &str| parse(value).ok_or_else(|| Error::Value { key, value: value.into(), expected });
        self.text(key).map(read).transpose()
    }

    pub fn choose<T: Copy>(
        &self,
        key: &'static str,
        expected: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Error> {
        self.read(key, expected, |value| Some(choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value))?.1))
    }

    pub fn cycles(&self, key: &'static str) -> Result<Option<u32>, Error> {
        self.read(key, "a whole number of cycles, up to 65535", |value| value.parse::<u16>().ok().map(u32::from))
    }
}

/// Reads `NAME=ADDR+LEN`, and returns the name, the address and the length.
#[cfg(feature = "cli")]
pub fn parse_address_range(text: &str) -> Result<(&str, u64, u64), Error> {
    let (name, range) = text.rsplit_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or(Error::AddressRange)?;
    let (address, bytes) = range.split_once('+').ok_or(Error::AddressRange)?;
    let number = |text: &str| {
        let parsed = match text.trim().to_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(&digits.replace('_', ""), 16).ok(),
            None => parse_bytes(text),
        };
        parsed.ok_or_else(|| Error::Address(text.into()))
    };
    Ok((name.trim(), number(address)?, number(bytes)?))
}

/// Reads a region of a memory map, such as `sdram=0xC0000000+32M,kind=cached,miss=60`.
#[cfg(feature = "cli")]
pub fn parse_region(text: &str) -> Result<MemoryRegion<String>, Error> {
    let (range, keys) = text.split_once(',').unwrap_or((text, ""));
    let ((name, address, bytes), keys) = (parse_address_range(range)?, Keys::parse(keys, &["kind", "miss", "write"])?);
    let kinds = [Caching::WriteBack, Caching::WriteThrough, Caching::Uncached, Caching::TightlyCoupled];
    let kinds = kinds.map(|caching| (caching.name(), caching));
    let caching = keys.choose("kind", "cached, write-through, uncached or tcm", &kinds)?.unwrap_or_default();
    let miss_cycles = keys.cycles("miss")?.or((caching == Caching::TightlyCoupled).then_some(0));
    let example = "sdram=0xC0000000+32M,kind=cached,miss=60";
    let miss_cycles = miss_cycles.ok_or(Error::MissingKey { key: "miss", example })?;
    let region = MemoryRegion::new(name.to_owned(), address, bytes, caching, miss_cycles);
    Ok(region.with_write_cycles(keys.cycles("write")?.unwrap_or(miss_cycles)))
}
