//! Checks of the `dsp` kernels against plain definitions. It needs no `std`, because every board runs it too.

use core::fmt::Debug;

use tilewright_core::matrix::{MatMut, MatRef, RowMajor};
use tilewright_core::{ShapeError, dsp};

/// Room for an operand. Three of them fit in the RAM of the smallest board.
const ROOM: usize = 768;

/// What [`check_products`] returns for each type, on the host and on every board.
pub const DIGESTS: [u32; 3] = [218_490_096, 1_349_569_970, 4_000_480_501];

/// A kind of entry, with its kernel and the definition of its result.
pub trait Entry: Copy + PartialEq + Debug {
    /// What fills the gaps between rows. A kernel that reads or writes one is found out.
    const FENCE: Self;

    /// Turns random bits into an entry. Sums of `terms` products then fall on both sides of saturation.
    fn random(bits: u32, terms: usize) -> Self;
    fn bits(self) -> u32;
    fn dot(pairs: impl Iterator<Item = (Self, Self)>) -> Self;
    fn kernel(a: MatRef<Self>, b: MatRef<Self>, c: MatMut<Self>) -> Result<(), ShapeError>;
}

impl Entry for f32 {
    const FENCE: Self = 1e30;

    /// Has zeros of both signs, and numbers whose products are subnormal.
    fn random(bits: u32, _: usize) -> Self {
        bits as i32 as f32 * [0.0, 1e-30, 1e-9, 1e-9, 1e-9, 3e-9, 1e-8, 1e-7][bits as usize % 8]
    }

    fn bits(self) -> u32 {
        self.to_bits()
    }

    fn dot(pairs: impl Iterator<Item = (Self, Self)>) -> Self {
        pairs.fold(0.0, |sum, (a, b)| sum + a * b)
    }

    fn kernel(a: MatRef<Self>, b: MatRef<Self>, c: MatMut<Self>) -> Result<(), ShapeError> {
        dsp::matmul_f32(a, b, c)
    }
}

impl Entry for i16 {
    const FENCE: Self = 0x7654;

    fn random(bits: u32, terms: usize) -> Self {
        (scaled(bits, terms) >> 16) as i16
    }

    fn bits(self) -> u32 {
        self as u32
    }

    fn dot(pairs: impl Iterator<Item = (Self, Self)>) -> Self {
        fixed_point(pairs.map(|(a, b)| i128::from(a) * i128::from(b)).sum(), 15) as i16
    }

    fn kernel(a: MatRef<Self>, b: MatRef<Self>, c: MatMut<Self>) -> Result<(), ShapeError> {
        dsp::matmul_q15(a, b, c)
    }
}

impl Entry for i32 {
    const FENCE: Self = 0x7654_3210;

    fn random(bits: u32, terms: usize) -> Self {
        scaled(bits, terms)
    }

    fn bits(self) -> u32 {
        self as u32
    }

    fn dot(pairs: impl Iterator<Item = (Self, Self)>) -> Self {
        let sum: i128 = pairs.map(|(a, b)| i128::from(a) * i128::from(b)).sum();
        let headroom = 1 << 63;
        let wrapped = (sum + (1 << 30) + headroom).rem_euclid(2 * headroom) - headroom - (1 << 30);
        fixed_point(wrapped, 31) as i32
    }

    fn kernel(a: MatRef<Self>, b: MatRef<Self>, c: MatMut<Self>) -> Result<(), ShapeError> {
        dsp::matmul_q31(a, b, c)
    }
}

fn scaled(bits: u32, terms: usize) -> i32 {
    match bits % 16 {
        0 if terms < 16 => i32::MIN,
        1 if terms < 16 => i32::MAX,
        _ => bits as i32 >> (terms.max(1).ilog2() / 4),
    }
}

fn fixed_point(sum: i128, fraction_bits: u32) -> i128 {
    let one = 1 << fraction_bits;
    let (floor, fraction) = (sum >> fraction_bits, sum & (one - 1));
    (floor + i128::from(2 * fraction >= one)).clamp(-one, one - 1)
}

pub struct Random(pub u32);

impl Random {
    pub fn next(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }
}

/// A matrix with fences before, between and after its rows.
struct Fenced<T> {
    buffer: [T; ROOM],
    start: usize,
    stride: usize,
    rows: usize,
    cols: usize,
}

impl<T: Entry> Fenced<T> {
    const EMPTY: Self = Self { buffer: [T::FENCE; ROOM], start: 0, stride: 0, rows: 0, cols: 0 };

    fn fill(&mut self, rows: usize, cols: usize, terms: usize, random: &mut Random) {
        self.buffer.fill(T::FENCE);
        (self.rows, self.cols) = (rows, cols);
        (self.start, self.stride) = (1 + random.next() as usize % 2, cols + random.next() as usize % 3);
        for row in 0..rows {
            self.buffer[self.start + row * self.stride..][..cols].fill_with(|| T::random(random.next(), terms));
        }
    }

    fn at(&self, row: usize, col: usize) -> T {
        self.buffer[self.start + row * self.stride + col]
    }

    fn view(&self) -> MatRef<'_, T> {
        let layout = RowMajor::with_stride(self.stride);
        MatRef::with_layout(&self.buffer[self.start..], self.rows, self.cols, layout).unwrap()
    }

    fn view_mut(&mut self) -> MatMut<'_, T> {
        let layout = RowMajor::with_stride(self.stride);
        MatMut::with_layout(&mut self.buffer[self.start..], self.rows, self.cols, layout).unwrap()
    }

    /// Compares each entry with `expected`, and checks that the fences stand.
    fn check(&mut self, mut expected: impl FnMut(usize, usize) -> T) {
        for row in 0..self.rows {
            for col in 0..self.cols {
                let found = core::mem::replace(&mut self.buffer[self.start + row * self.stride + col], T::FENCE);
                assert_eq!(found.bits(), expected(row, col).bits(), "[{row}, {col}] of {}x{}", self.rows, self.cols);
            }
        }
        assert!(self.buffer.iter().all(|&entry| entry == T::FENCE), "a write outside {}x{}", self.rows, self.cols);
    }
}

/// Multiplies matrices with every kind of ragged edge, and returns a digest of the results.
pub fn check_products<T: Entry>() -> u32 {
    let small = (0..=9).flat_map(|rows| (0..=10).flat_map(move |inner| (0..=9).map(move |cols| (rows, inner, cols))));
    // Around the lengths at which the fixed-point kernels refill their panel.
    let long = [63, 64, 65, 66, 67, 127, 128, 129, 130, 131].map(|inner| (5, inner, 3));
    let other = [(2, 193, 1), (1, 252, 1), (1, 43, 7), (21, 19, 23)];

    let [a, b, c] = &mut [Fenced::<T>::EMPTY; 3];
    let (mut random, mut digest) = (Random(1), 0_u32);
    for (rows, inner, cols) in small.chain(long).chain(other) {
        a.fill(rows, inner, inner, &mut random);
        b.fill(inner, cols, inner, &mut random);
        c.fill(rows, cols, inner, &mut random);
        T::kernel(a.view(), b.view(), c.view_mut()).unwrap();
        c.check(|row, col| {
            let entry = T::dot((0..inner).map(|k| (a.at(row, k), b.at(k, col))));
            digest = digest.rotate_left(5).wrapping_mul(0x9e37_79b9) ^ entry.bits();
            entry
        });
    }
    digest
}

/// Multiplies a tall matrix with long rows, which the fixed-point kernels take in blocks of rows. To fit a small
/// board, A and B are views of one buffer.
pub fn check_tall_and_long<T: Entry>(buffer: &mut [T], rows: usize, inner: usize) {
    const COLS: usize = 3;
    let mut random = Random(2);
    buffer.fill_with(|| T::random(random.next(), inner));
    let mut c = Fenced::<T>::EMPTY;
    c.fill(rows, COLS, inner, &mut random);
    let (a, b) = (MatRef::row_major(&*buffer, rows, inner).unwrap(), MatRef::row_major(&*buffer, inner, COLS).unwrap());
    T::kernel(a, b, c.view_mut()).unwrap();
    c.check(|row, col| T::dot((0..inner).map(|k| (buffer[row * inner + k], buffer[k * COLS + col]))));
}

/// Multiplies Q31 matrices whose sums fall on both sides of the plain kernel's headroom, and far beyond it.
pub fn check_saturating_products() {
    let [a, b, c] = &mut [Fenced::<i32>::EMPTY; 3];
    let mut random = Random(4);
    for inner in (0..20).chain([101]) {
        for terms in [1, 16] {
            a.fill(5, inner, terms, &mut random);
            b.fill(inner, 4, 1, &mut random);
            c.fill(5, 4, 1, &mut random);
            dsp::matmul_q31_saturating(a.view(), b.view(), c.view_mut()).unwrap();
            let sum = |row, col| (0..inner).map(|k| i128::from(a.at(row, k)) * i128::from(b.at(k, col))).sum();
            c.check(|row, col| fixed_point(sum(row, col), 31) as i32);
        }
    }
}

/// Transposes every shape up to 19×19.
pub fn check_transposes<T: Entry>() {
    let [a, b] = &mut [Fenced::<T>::EMPTY; 2];
    let mut random = Random(3);
    for (rows, cols) in (0..20).flat_map(|rows| (0..20).map(move |cols| (rows, cols))) {
        a.fill(rows, cols, 1, &mut random);
        b.fill(cols, rows, 1, &mut random);
        dsp::transpose(a.view(), b.view_mut()).unwrap();
        b.check(|row, col| a.at(col, row));
    }
}

/// The product of a row and a column.
pub fn dot<T: Entry>(row: &[T], column: &[T]) -> T {
    let mut c = [T::FENCE];
    let (a, b) = (MatRef::row_major(row, 1, row.len()).unwrap(), MatRef::row_major(column, row.len(), 1).unwrap());
    T::kernel(a, b, MatMut::row_major(&mut c[..], 1, 1).unwrap()).unwrap();
    c[0]
}

/// The documented rounding, saturation and headroom, on values worked out beforehand.
pub fn check_fixed_point_limits() {
    // Two products of −1 × −1 overflow a 32-bit sum.
    for terms in [1, 2, 3, 4, 600] {
        assert_eq!(dot(&[i16::MIN; 600][..terms], &[i16::MIN; 600][..terms]), i16::MAX);
        assert_eq!(dot(&[i16::MIN; 600][..terms], &[i16::MAX; 600][..terms]), i16::MIN + i16::from(terms == 1));
    }
    let (low, high) = (i16::MIN, i16::MAX);
    assert_eq!(dot(&[low; 8], &[low, low, low, low, high, high, high, high]), 4);
    for (sign, rounded) in [(1, [0, 1, 1]), (-1, [0, 0, -1])] {
        assert_eq!([-1, 0, 1].map(|off| dot(&[sign, 0], &[(1_i16 << 14) + off, 0])), rounded);
        assert_eq!([-1, 0, 1].map(|off| dot(&[sign.into()], &[(1_i32 << 30) + off])), rounded.map(i32::from));
    }

    let (low, high) = (i32::MIN, i32::MAX);
    assert_eq!(dot(&[low], &[low]), high);
    assert_eq!(dot(&[low, low], &[low, low + 1]), high);
    assert_eq!(dot(&[low, low], &[high, high]), low);
    // The partial sums reach 4 and wrap, but the whole is in range.
    assert_eq!(dot(&[low; 8], &[low, low, low, low, high, high, high, high]), 4);
}
