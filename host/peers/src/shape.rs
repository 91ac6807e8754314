//! The shapes of the products, as they are typed and printed.

use std::fmt;
use std::str::FromStr;

/// The operands that are stored column by column.
#[derive(Clone, Copy, PartialEq)]
pub enum Transposed {
    A,
    B,
    Both,
}

/// C is `m` × `n`, and the sums have `k` terms.
#[derive(Clone, Copy)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transposed: Option<Transposed>,
}

impl Shape {
    /// Draws a shape of any kind. Each extent is log-uniform from 2 up to a top that is itself drawn.
    pub fn random(random: &mut fastrand::Rng) -> Self {
        use Transposed::{A, B, Both};
        loop {
            let top = [40.0_f64, 400.0, 4000.0, 4000.0, 100_000.0][random.usize(..5)];
            let [m, n, k] = [(); 3].map(|()| (2.0 * (top / 2.0).powf(random.f64())).round() as usize);
            let transposed = [None, None, Some(B), Some(B), Some(A), Some(Both)][random.usize(..6)];
            if m * n * k < 1_500_000_000 && m * n + m * k + n * k < 12_000_000 {
                return Self { m, n, k, transposed };
            }
        }
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (extents, transposed) = match text.split_once(':') {
            Some((extents, "at")) => (extents, Some(Transposed::A)),
            Some((extents, "bt")) => (extents, Some(Transposed::B)),
            Some((extents, "tt")) => (extents, Some(Transposed::Both)),
            _ => (text, None),
        };
        let extent = |text: &str| text.parse().ok().filter(|extent| (1..=1 << 20).contains(extent));
        match extents.split('x').map(extent).collect::<Option<Vec<usize>>>().as_deref() {
            Some(&[n]) => Ok(Self { m: n, n, k: n, transposed }),
            Some(&[m, n, k]) => Ok(Self { m, n, k, transposed }),
            _ => Err(format!("{text:?} is not N or MxNxK, each from 1 to 1048576, with an optional :at, :bt or :tt")),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, transposed } = *self;
        let extents = if m == n && n == k { n.to_string() } else { format!("{m}x{n}x{k}") };
        let suffix = match transposed {
            Some(Transposed::A) => ":at",
            Some(Transposed::B) => ":bt",
            Some(Transposed::Both) => ":tt",
            None => "",
        };
        formatter.pad(&(extents + suffix))
    }
}
