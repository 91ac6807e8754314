//! A tile of a product of fixed sizes, as straight-line code for a Cortex-M with a floating-point unit.
//!
//! The compiler would pick the multiply-accumulate instruction, which takes three cycles on an M4. A multiply and an add
//! take one each, provided that they are not neighbours. The sizes are constants of the types, so it is the assembler's
//! directives that repeat the instructions and number the registers.

/// What stays in the registers for the whole tile.
#[derive(Clone, Copy)]
pub enum Keep {
    /// All the sums do, while the rows of B pass through.
    Sums,
    /// All of B does, while C is computed a row at a time.
    B,
}

/// The first register of each group. The sums start at s0.
pub struct Registers {
    pub b: usize,
    /// Two products are on their way to a sum at a time.
    pub products: usize,
    pub a: usize,
}

impl Keep {
    pub const fn registers(self, [rows, inner, cols]: [usize; 3]) -> Registers {
        let (rows_of_sums, rows_of_b) = match self {
            Self::Sums => (rows, 1),
            Self::B => (1, inner),
        };
        let products = (rows_of_sums + rows_of_b) * cols;
        Registers { b: rows_of_sums * cols, products, a: products + 2 }
    }
}

/// Repeats the lines with the assembler's symbol `.L$index` counting up from 0.
macro_rules! repeat {
    ($index:literal < $count:literal: $($line:expr),+) => {
        concat!(
            ".set .L", $index, ", 0\n.rept ", $count, "\n",
            $($line, "\n",)+
            ".set .L", $index, ", .L", $index, " + 1\n.endr"
        )
    };
}

/// Loads or stores a row of an operand, from the register that `$first` names on. If the row is dense and starts at the
/// pointer, one instruction does it, in fewer cycles.
macro_rules! move_row {
    ($one:literal, $many:literal, $first:literal, $base:literal, $offset:literal, $stride:literal) => {
        concat!(
            concat!(".if ", $offset, " == 0 && ", $stride, " == 1\n"),
            concat!("tile_move_many ", $many, ", ", $base, ", %(", $first, "), %(", $first, "+{COLS}-1)\n"),
            ".else\n",
            assembly::repeat!("j" < "{COLS}":
                concat!("tile_move ", $one, ", %(", $first, "+.Lj), ", $base, ", %(4*(", $offset, "+.Lj*", $stride, "))")
            ),
            "\n.endif"
        )
    };
}

/// Loads row `k` of B into the registers from `.Lb` on.
macro_rules! load_b {
    () => {
        assembly::move_row!("vldr", "vldmia", ".Lb", "{b}", ".Lk*{B_DOWN}", "{B_RIGHT}")
    };
}

/// Adds `A[i, k]` times that row of B to the sums from `.Ls` on. Each add follows the multiply for the next column.
macro_rules! add_row {
    () => {
        concat!(
            "tile_move vldr, {A}, {a}, %(4*(.Li*{A_DOWN}+.Lk*{A_RIGHT}))\n",
            assembly::repeat!("j" < "{COLS}+1":
                ".if .Lj != {COLS} && .Lk == 0",
                "tile_compute vmul.f32, %(.Ls+.Lj), {A}, %(.Lb+.Lj)",
                ".elseif .Lj != {COLS}",
                "tile_compute vmul.f32, %({PRODUCTS}+(.Lj&1)), {A}, %(.Lb+.Lj)",
                ".endif",
                ".if .Lj != 0 && .Lk != 0",
                "tile_compute vadd.f32, %(.Ls+.Lj-1), %(.Ls+.Lj-1), %({PRODUCTS}+1-(.Lj&1))",
                ".endif"
            )
        )
    };
}

/// Merges the sums from `.Ls` on into row `i` of C.
macro_rules! merge_row {
    () => {
        concat!(
            assembly::repeat!("j" < "{READS_C}*{COLS}":
                "tile_move vldr, {A}, {c}, %(4*(.Li*{C_DOWN}+.Lj*{C_RIGHT}))",
                ".if {SUBTRACTS}",
                "tile_compute vsub.f32, %(.Ls+.Lj), {A}, %(.Ls+.Lj)",
                ".else",
                "tile_compute vadd.f32, %(.Ls+.Lj), {A}, %(.Ls+.Lj)",
                ".endif"
            ),
            "\n",
            assembly::move_row!("vstr", "vstmia", ".Ls", "{c}", ".Li*{C_DOWN}", "{C_RIGHT}")
        )
    };
}

/// Computes a tile, given its rows, inner size and columns, a pointer to each operand's part of it, and that operand's
/// [`Fixed`](super::operand::Fixed).
macro_rules! tile {
    ($keep:expr, $merge:expr, $size:expr, $($operands:tt)+) => {{
        use super::assembly;
        // The upper registers have to be saved, so a tile names only those that it needs.
        if const { $keep.registers($size).a < 16 } {
            assembly::tile_using!([], $keep, $merge, $size, $($operands)+)
        } else if const { $keep.registers($size).a < 20 } {
            assembly::tile_using!(["d8" "d9"], $keep, $merge, $size, $($operands)+)
        } else {
            assembly::tile_using!(["d8" "d9" "d10" "d11"], $keep, $merge, $size, $($operands)+)
        }
    }};
}

macro_rules! tile_using {
    (
        [$($upper:tt)*], $keep:expr, $merge:expr, $size:expr,
        $a:ident: $of_a:expr, $b:ident: $of_b:expr, $c:ident: $of_c:expr
    ) => {
        core::arch::asm!(
            crate::dsp::raw::expands_to!("{BYTES}"),
            // In this mode `%(...)` passes the value of an expression, which is how a register's number is computed.
            ".altmacro",
            ".macro tile_move name, register, base, offset\n\\name s\\register, [\\base, \\offset]\n.endm",
            ".macro tile_move_many name, base, first, last\n\\name \\base, {{s\\first-s\\last}}\n.endm",
            ".macro tile_compute name, to, left, right\n\\name s\\to, s\\left, s\\right\n.endm",
            ".if {KEEPS_B}",
            ".set .Ls, 0",
            assembly::repeat!("k" < "{INNER}": ".set .Lb, {B}+.Lk*{COLS}", assembly::load_b!()),
            assembly::repeat!("i" < "{ROWS}":
                assembly::repeat!("k" < "{INNER}": ".set .Lb, {B}+.Lk*{COLS}", assembly::add_row!()),
                assembly::merge_row!()
            ),
            ".else",
            ".set .Lb, {B}",
            assembly::repeat!("k" < "{INNER}":
                assembly::load_b!(),
                assembly::repeat!("i" < "{ROWS}": ".set .Ls, .Li*{COLS}", assembly::add_row!())
            ),
            assembly::repeat!("i" < "{ROWS}": ".set .Ls, .Li*{COLS}", assembly::merge_row!()),
            ".endif",
            ".purgem tile_move\n.purgem tile_move_many\n.purgem tile_compute\n.noaltmacro",
            BYTES = const {
                let [rows, inner, cols] = $size;
                4 * (inner * (rows + cols + 2 * rows * cols) + 3 * rows * cols)
            },
            ROWS = const $size[0], INNER = const $size[1], COLS = const $size[2],
            KEEPS_B = const matches!($keep, assembly::Keep::B) as u8,
            A = const $keep.registers($size).a,
            B = const $keep.registers($size).b,
            PRODUCTS = const $keep.registers($size).products,
            A_DOWN = const $of_a.row_stride, A_RIGHT = const $of_a.col_stride,
            B_DOWN = const $of_b.row_stride, B_RIGHT = const $of_b.col_stride,
            C_DOWN = const $of_c.row_stride, C_RIGHT = const $of_c.col_stride,
            READS_C = const !matches!($merge, super::job::Merge::Write) as u8,
            SUBTRACTS = const matches!($merge, super::job::Merge::Subtract) as u8,
            a = in(reg) $a, b = in(reg) $b, c = in(reg) $c,
            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            $(out($upper) _,)*
            options(nostack),
        )
    };
}

pub(super) use {add_row, load_b, merge_row, move_row, repeat, tile, tile_using};
