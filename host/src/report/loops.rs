//! A tiled product as source code that needs no library.

use std::fmt::Write;

use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Shape, Tiling};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rust,
    C,
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::C => "c",
        }
    }
}

/// A function that adds A·B to C, with the accesses in the order that `sim` gives them.
pub struct LoopNest {
    pub shape: Shape,
    pub tiling: Tiling,
    pub pad: usize,
    pub block: Option<Size>,
    pub word_bytes: u32,
}

/// The name of each loop's index, and of its extent.
const AXES: [(char, &str); 3] = [('i', "ROWS"), ('k', "INNER"), ('j', "COLS")];

/// The loops inside a tile. `$` stands for the element's type.
const RUST_ROWS: &str = "\
for i in i0..i1 {
    for k in k0..k1 {
        let (a_ik, b_row) = (a[i * LDA + k], &b[k * LDB..][j0..j1]);
        for (c_ij, b_kj) in c[i * LDB..][j0..j1].iter_mut().zip(b_row) {
            *c_ij += a_ik * b_kj;
        }
    }
}";
const C_ROWS: &str = "\
for (size_t i = i0; i < i1; i++)
    for (size_t k = k0; k < k1; k++) {
        $ a_ik = a[i * LDA + k];
        for (size_t j = j0; j < j1; j++) c[i * LDB + j] += a_ik * b[k * LDB + j];
    }";
const RUST_BLOCKS: &str = "\
for i in (i0..i1).step_by(MR) {
    for j in (j0..j1).step_by(NR) {
        // A whole block gets constant extents, so that its sums stay in registers.
        match (MR.min(i1 - i), NR.min(j1 - j)) {
            (MR, NR) => block(&a[i * LDA..], &b[j..], &mut c[i * LDB + j..], k0..k1, MR, NR),
            (rows, cols) => block(&a[i * LDA..], &b[j..], &mut c[i * LDB + j..], k0..k1, rows, cols),
        }
    }
}";
const RUST_BLOCK: &str = "\
#[inline(always)]
fn block(a: &[$], b: &[$], c: &mut [$], inner: std::ops::Range<usize>, rows: usize, cols: usize) {
    let mut sums = [[0 as $; NR]; MR];
    (0..rows).for_each(|i| sums[i][..cols].copy_from_slice(&c[i * LDB..][..cols]));
    for k in inner {
        let b_row = &b[k * LDB..][..cols];
        (0..rows).for_each(|i| (0..cols).for_each(|j| sums[i][j] += a[i * LDA + k] * b_row[j]));
    }
    (0..rows).for_each(|i| c[i * LDB..][..cols].copy_from_slice(&sums[i][..cols]));
}
";
const C_BLOCKS: &str = "\
for (size_t i = i0; i < i1; i += MR)
    for (size_t j = j0; j < j1; j += NR) {
        // A whole block gets constant extents, so that its sums stay in registers.
        size_t rows = MIN(MR, i1 - i), cols = MIN(NR, j1 - j);
        if (rows == MR && cols == NR) block(a + i * LDA, b + j, c + i * LDB + j, k0, k1, MR, NR);
        else block(a + i * LDA, b + j, c + i * LDB + j, k0, k1, rows, cols);
    }";
const C_BLOCK: &str = "\
static inline void block(const $ *a, const $ *b, $ *c, size_t k0, size_t k1, size_t rows, size_t cols) {
    $ sums[MR][NR];
    for (size_t i = 0; i < rows; i++) for (size_t j = 0; j < cols; j++) sums[i][j] = c[i * LDB + j];
    for (size_t k = k0; k < k1; k++)
        for (size_t i = 0; i < rows; i++) for (size_t j = 0; j < cols; j++) sums[i][j] += a[i * LDA + k] * b[k * LDB + j];
    for (size_t i = 0; i < rows; i++) for (size_t j = 0; j < cols; j++) c[i * LDB + j] = sums[i][j];
}
";

impl LoopNest {
    pub fn code(&self, language: Language) -> String {
        let mut code = String::new();
        self.write(&mut code, language).expect("a string takes any text");
        let types = match self.word_bytes {
            1 => ["i8", "signed char"],
            2 => ["i16", "short"],
            4 => ["f32", "float"],
            8 => ["f64", "double"],
            _ => ["i128", "double _Complex"],
        };
        code.replace('$', types[language as usize])
    }

    fn write(&self, code: &mut String, language: Language) -> std::fmt::Result {
        let (Shape { rows, inner, cols }, is_rust) = (self.shape, language == Language::Rust);
        let mut constants =
            vec![("ROWS", rows), ("INNER", inner), ("COLS", cols), ("LDA", inner + self.pad), ("LDB", cols + self.pad)];
        constants.extend(self.block.iter().flat_map(|block| [("MR", block.rows), ("NR", block.cols)]));
        if is_rust {
            constants.iter().try_for_each(|(name, value)| writeln!(code, "pub const {name}: usize = {value};"))?;
        } else {
            let constants: Vec<String> = constants.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            writeln!(
                code,
                "#include <stddef.h>\n#define MIN(x, y) ((x) < (y) ? (x) : (y))\nenum {{ {} }};",
                constants.join(", ")
            )?;
        }
        if self.block.is_some() {
            write!(code, "\n{}", if is_rust { RUST_BLOCK } else { C_BLOCK })?;
        }
        writeln!(code, "\n// C += A·B. The rows of A start LDA elements apart, and those of B and C start LDB apart.")?;
        code.push_str(if is_rust {
            "pub fn matmul(a: &[$], b: &[$], c: &mut [$]) {\n"
        } else {
            "void matmul(const $ *restrict a, const $ *restrict b, $ *restrict c) {\n"
        });
        let tile = self.tiling.tile;
        for (depth, letter) in (1..).zip(self.tiling.order.name().chars()) {
            let axis = AXES.iter().position(|&(index, _)| index == letter).unwrap_or_default();
            let (extent, step, indent) = (AXES[axis].1, [tile.rows, tile.inner, tile.cols][axis], "    ".repeat(depth));
            if is_rust {
                writeln!(code, "{indent}for {letter}0 in (0..{extent}).step_by({step}) {{")?;
                writeln!(code, "{indent}    let {letter}1 = {extent}.min({letter}0 + {step});")?;
            } else {
                writeln!(code, "{indent}for (size_t {letter}0 = 0; {letter}0 < {extent}; {letter}0 += {step}) {{")?;
                writeln!(code, "{indent}    size_t {letter}1 = MIN({extent}, {letter}0 + {step});")?;
            }
        }
        let body = [[RUST_ROWS, C_ROWS], [RUST_BLOCKS, C_BLOCKS]][usize::from(self.block.is_some())][language as usize];
        body.lines().try_for_each(|line| writeln!(code, "{:16}{line}", ""))?;
        (0..=AXES.len()).rev().try_for_each(|depth| writeln!(code, "{}}}", "    ".repeat(depth)))
    }
}
