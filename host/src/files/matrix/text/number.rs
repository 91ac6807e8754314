//! Reads one cell as a number.

use crate::files::matrix::error::CellProblem;

pub enum Number {
    Integer(i64),
    Float(f64),
    /// A float written with a decimal comma.
    CommaFloat(f64),
}

pub fn is_number(text: &str) -> bool {
    !matches!(parse(text), Err(CellProblem::NotANumber | CellProblem::Grouped))
}

#[inline]
pub fn parse(text: &str) -> Result<Number, CellProblem> {
    short_integer(text.as_bytes()).map_or_else(|| parse_any(text), |integer| Ok(Number::Integer(integer)))
}

/// An integer too short to overflow, read in one pass and with no branch on its sign.
#[inline]
fn short_integer(text: &[u8]) -> Option<i64> {
    let is_negative = text.first() == Some(&b'-');
    let digits = Some(&text[usize::from(is_negative)..]).filter(|digits| (1..=18).contains(&digits.len()))?;
    let append = |value: i64, digit: &u8| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0'));
    Some(digits.iter().try_fold(0, append)? * (1 - 2 * i64::from(is_negative)))
}

fn parse_any(text: &str) -> Result<Number, CellProblem> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if is_digits(unsigned) {
        return text.parse().map(Number::Integer).map_err(|_| CellProblem::IntegerOverflow);
    }
    match text.parse::<f64>() {
        Ok(float) if float.is_infinite() && !unsigned.starts_with(['i', 'I']) => Err(CellProblem::FloatOverflow),
        Ok(float) => Ok(Number::Float(float)),
        Err(_) => parse_localised(text),
    }
}

#[cold]
fn parse_localised(text: &str) -> Result<Number, CellProblem> {
    const MINUS_SIGN: char = '\u{2212}';
    if text.contains(MINUS_SIGN) {
        return parse(&text.replace(MINUS_SIGN, "-"));
    }
    let unsigned = text.trim_start_matches(['-', '+']);
    let has_decimal_comma = unsigned
        .split_once(',')
        .is_some_and(|(whole, fraction)| is_digits(whole) && fraction.starts_with(|c: char| c.is_ascii_digit()));
    if has_decimal_comma && let Ok(Number::Float(float)) = parse(&text.replace(',', ".")) {
        return Ok(Number::CommaFloat(float));
    }
    let mut groups = unsigned.split([',', '.', '\'', ' ', '\u{a0}', '\u{202f}']);
    let is_grouped = groups.clone().all(is_digits) && groups.nth(1).is_some_and(|group| group.len() == 3);
    Err(if is_grouped { CellProblem::Grouped } else { CellProblem::NotANumber })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the comma in a number could separate thousands, as in `1,234`.
pub fn may_be_grouped(text: &str) -> bool {
    let unsigned = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    unsigned.split_once(',').is_some_and(|(whole, fraction)| {
        whole.len() <= 3 && !whole.starts_with('0') && fraction.len() == 3 && is_digits(fraction)
    })
}
