//! Reads the regions of a linker script's `MEMORY` command, as GNU ld and LLD take it.

use std::ops::Range;

/// Expressions may nest this deeply, which is far more than any script needs.
const MAX_DEPTH: usize = 64;
/// The binary operators, from those that bind least to those that bind most.
const OPERATORS: [&[&str]; 5] = [&["|"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it has no MEMORY command with a region; if it includes another script that has, give that one")]
    NoMemory,
    #[error("line {line}: expected {expected}, but found `{found}`")]
    Syntax { line: usize, expected: &'static str, found: String },
    #[error("line {line}: `{name}` has no value in this file")]
    Unknown { line: usize, name: String },
    #[error("line {0}: the arithmetic overflows, or divides by zero")]
    Arithmetic(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub name: String,
    pub addresses: Range<u64>,
}

/// The regions that aren't empty.
pub fn regions(script: &str) -> Result<Vec<Region>, Error> {
    let mut parser = Parser { script, rest: script, regions: Vec::new(), symbols: Vec::new(), depth: 0 };
    // Everything else is passed over, but for the assignments that a region's expressions may refer to.
    while let token @ [_, ..] = parser.next().as_bytes() {
        if token == b"MEMORY" && parser.take("{") {
            while !parser.take("}") {
                parser.region()?;
            }
        } else if parser.take("=")
            && let Ok(value) = parser.expression()
        {
            parser.symbols.push((token, value));
        }
    }
    parser.regions.retain(|region| !region.addresses.is_empty());
    if parser.regions.is_empty() { Err(Error::NoMemory) } else { Ok(parser.regions) }
}

struct Parser<'a> {
    script: &'a str,
    rest: &'a str,
    regions: Vec<Region>,
    symbols: Vec<(&'a [u8], u64)>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// The next word or operator, which is empty at the end.
    fn peek(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            let comment =
                [("/*", "*/"), ("//", "\n"), ("#", "\n")].into_iter().find(|(start, _)| self.rest.starts_with(start));
            let Some((start, end)) = comment else { break };
            self.rest = self.rest[start.len()..].split_once(end).map_or("", |(_, after)| after);
        }
        let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_.$".contains(letter);
        &self.rest[..match self.rest.find(|letter| !is_in_word(letter)) {
            Some(0) if self.rest.starts_with("<<") || self.rest.starts_with(">>") => 2,
            Some(0) => self.rest.chars().next().map_or(0, char::len_utf8),
            end => end.unwrap_or(self.rest.len()),
        }]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    fn take(&mut self, token: &str) -> bool {
        self.peek().eq_ignore_ascii_case(token) && !self.next().is_empty()
    }

    fn line(&self) -> usize {
        1 + self.script[..self.script.len() - self.rest.len()].matches('\n').count()
    }

    fn unexpected(&mut self, expected: &'static str) -> Error {
        let found = super::excerpt(self.peek());
        Error::Syntax { line: self.line(), expected, found: if found.is_empty() { "the end".into() } else { found } }
    }

    /// Takes any of the spellings, of which the first is the usual one.
    fn expect(&mut self, spellings: &[&'static str]) -> Result<(), Error> {
        if spellings.iter().any(|token| self.take(token)) { Ok(()) } else { Err(self.unexpected(spellings[0])) }
    }

    fn region(&mut self) -> Result<(), Error> {
        let name = self.next().to_owned();
        if name == "INCLUDE" {
            return Err(Error::NoMemory);
        } else if self.take("(") {
            while !matches!(self.next(), ")" | "") {}
        }
        self.expect(&[":"])?;
        let mut field = |spellings| {
            self.expect(spellings).and_then(|()| self.expect(&["="]))?;
            self.expression().inspect(|_| _ = self.take(","))
        };
        let (origin, length) = (field(&["ORIGIN", "org", "o"])?, field(&["LENGTH", "len", "l"])?);
        let end = origin.checked_add(length).ok_or(Error::Arithmetic(self.line()))?;
        self.regions.push(Region { name, addresses: origin..end });
        Ok(())
    }

    fn expression(&mut self) -> Result<u64, Error> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { Err(self.unexpected("fewer brackets")) } else { self.conditional() };
        self.depth -= 1;
        value
    }

    fn conditional(&mut self) -> Result<u64, Error> {
        let condition = self.binary(0)?;
        if !self.take("?") {
            return Ok(condition);
        }
        // The side that isn't chosen may name a symbol that has no value, as in `DEFINED(size) ? size : 4K`.
        let if_true = self.expression();
        self.expect(&[":"])?;
        let if_false = self.expression();
        if condition != 0 { if_true } else { if_false }
    }

    fn binary(&mut self, level: usize) -> Result<u64, Error> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut value = self.binary(level + 1)?;
        while operators.contains(&self.peek()) {
            let (operator, right) = (self.next(), self.binary(level + 1)?);
            let result = match operator {
                "|" => Some(value | right),
                "&" => Some(value & right),
                "<<" => right.try_into().ok().and_then(|right| value.checked_shl(right)),
                ">>" => right.try_into().ok().and_then(|right| value.checked_shr(right)),
                "+" => value.checked_add(right),
                "-" => value.checked_sub(right),
                "*" => value.checked_mul(right),
                "/" => value.checked_div(right),
                _ => value.checked_rem(right),
            };
            value = result.ok_or_else(|| Error::Arithmetic(self.line()))?;
        }
        Ok(value)
    }

    fn operand(&mut self) -> Result<u64, Error> {
        if self.take("(") {
            return self.expression().and_then(|value| self.expect(&[")"]).map(|()| value));
        } else if let Some(number) = number(self.peek()) {
            self.next();
            return Ok(number);
        } else if !self.peek().starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            return Err(self.unexpected("a number"));
        }
        let (function, mut name) = (self.peek(), self.next());
        if self.take("(") {
            name = self.next();
            self.expect(&[")"])?;
        }
        let region = self.regions.iter().find(|region| region.name == name).map(|region| &region.addresses);
        let symbol = self.symbols.iter().rev().find(|(symbol, _)| *symbol == name.as_bytes()).map(|&(_, value)| value);
        let value = match function {
            "ORIGIN" => region.map(|addresses| addresses.start),
            "LENGTH" => region.map(|addresses| addresses.end - addresses.start),
            "DEFINED" => Some(symbol.is_some().into()),
            _ => symbol,
        };
        value.ok_or_else(|| Error::Unknown { line: self.line(), name: super::excerpt(name) })
    }
}

fn number(word: &str) -> Option<u64> {
    let word = word.to_ascii_lowercase();
    let scale = [('k', 1 << 10), ('m', 1 << 20)]
        .into_iter()
        .find_map(|(suffix, scale)| Some((word.strip_suffix(suffix)?, scale)));
    let (digits, scale) = scale.unwrap_or((&word, 1));
    let radix = if digits.starts_with('0') { 8 } else { 10 };
    let value =
        digits.strip_prefix("0x").map_or(u64::from_str_radix(digits, radix), |hex| u64::from_str_radix(hex, 16));
    value.ok()?.checked_mul(scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_are_read_as_the_linker_reads_them() {
        let script = "\u{feff}/* MEMORY { old } */ ENTRY(Reset)\r\n\
            BOOT = DEFINED(BOOT) ? BOOT : 0x4000; top = ORIGIN(RAM) + 4;\r\n\
            MEMORY {\r\n\
              FLASH (rx!w) : ORIGIN = 0x08000000 + BOOT, LENGTH = 2M - BOOT /* é */\r\n\
              RAM(xrw):org=0X20000000,len=(1 << 4) * 8k\r\n\
              NONE : o = 0, l = 0\r\n\
              KEPT : ORIGIN = ORIGIN(RAM) + LENGTH(RAM), LENGTH = 010\r\n\
            } SECTIONS { .text : { *(.text*) . = ALIGN(4); } > FLASH }";
        let found = regions(script).unwrap().into_iter().map(|region| (region.name, region.addresses));
        let expected = [
            ("FLASH", 0x0800_4000..0x0820_0000),
            ("RAM", 0x2000_0000..0x2002_0000),
            ("KEPT", 0x2002_0000..0x2002_0008),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected.map(|(name, addresses)| (name.to_owned(), addresses)));
    }

    #[test]
    fn a_bad_script_is_refused_with_its_line() {
        for (script, cause) in [
            ("SECTIONS {}", "no MEMORY"),
            ("MEMORY {\nRAM : ORIGIN = BASE, LENGTH = 1K }", "line 2: `BASE` has no value"),
            ("MEMORY { RAM : ORIGIN = 0, LENGTH = 1K", "found `the end`"),
            ("MEMORY { RAM : ORIGIN = 0, LENGTH = 1 - 2 }", "overflows"),
            (&format!("MEMORY {{ RAM : ORIGIN = {}", "(".repeat(100_000)), "fewer brackets"),
        ] {
            let message = regions(script).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
