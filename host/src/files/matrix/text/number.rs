//! Reads one cell as a number.

use num_complex::Complex64;

use crate::files::matrix::error::CellProblem;

pub enum Number {
    Integer(i64),
    Float(f64),
    /// A float written with a decimal comma.
    CommaFloat(f64),
    Complex(Complex64),
    /// R's `NA`, or pandas' `<NA>`.
    Missing,
}

impl Number {
    /// The value of an integer, or of a float that is written with a point.
    pub fn real(self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }
}

pub fn is_number(text: &str) -> bool {
    !matches!(parse(text), Err(CellProblem::NotANumber | CellProblem::Grouped))
}

pub fn is_missing(text: &str) -> bool {
    matches!(text, "NA" | "<NA>")
}

/// Reads a real number, even an integer that is too long for 64 bits.
pub fn parse_real(text: &str) -> Option<f64> {
    parse(text)
        .map_or_else(|problem| text.parse().ok().filter(|_| problem == CellProblem::IntegerOverflow), Number::real)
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
        Err(_) => parse_spelling(text).map_or_else(|| parse_localised(text), Ok),
    }
}

/// Reads what Python, R, C or Fortran write, and Rust doesn't.
fn parse_spelling(text: &str) -> Option<Number> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if is_missing(text) {
        Some(Number::Missing)
    } else if is("true") || is("false") {
        Some(Number::Integer(is("true").into()))
    } else if unsigned.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("nan(")) && text.ends_with(')') {
        Some(Number::Float(f64::NAN))
    } else {
        parse_fortran(text).map(Number::Float).or_else(|| parse_complex(text).map(Number::Complex))
    }
}

/// Fortran writes `1.5D+00`, and drops the letter if the exponent has three digits, as in `0.15-100`.
fn parse_fortran(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['D', 'd', 'Q', 'q']).or_else(|| {
        let (mantissa, exponent) = text.split_at_checked(text.len().checked_sub(4)?)?;
        (mantissa.contains('.') && exponent.starts_with(['+', '-'])).then_some((mantissa, exponent))
    })?;
    format!("{mantissa}e{exponent}").parse().ok().filter(|float: &f64| float.is_finite())
}

/// Reads NumPy's `(1+2j)`, R's `1+2i` and Fortran's `(1.0,2.0)`.
fn parse_complex(text: &str) -> Option<Complex64> {
    let inside = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    // A part has no letter at its end and no brackets, so reading it can't lead back here more than once.
    let part = |text: &str| {
        Some(text.trim()).filter(|it| !it.contains(['(', 'j', 'J']) && !it.ends_with(['i', 'I'])).and_then(parse_real)
    };
    if let Some((real, imaginary)) = inside.and_then(|inside| inside.split_once(',')) {
        return Some(Complex64::new(part(real)?, part(imaginary)?));
    }
    // Older NumPy writes a negative imaginary part as `+-`.
    let sum = inside.unwrap_or(text).strip_suffix(['j', 'i'])?.replace("+-", "-");
    let is_between_parts = |&index: &usize| index > 0 && !sum[..index].ends_with(['e', 'E']);
    match sum.rmatch_indices(['+', '-']).map(|(index, _)| index).find(is_between_parts) {
        Some(index) => Some(Complex64::new(part(&sum[..index])?, part(&sum[index..])?)),
        None => Some(Complex64::new(0.0, part(&sum)?)),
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
