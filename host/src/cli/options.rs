//! Values that several subcommands take.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Order, Shape};

use crate::analysis::Study;
use tilewright_gemm::{BlockSizes, Engine, VariableError};

/// Whole numbers joined by `x`.
#[derive(Clone, Debug)]
pub struct Extents(Vec<usize>);

impl FromStr for Extents {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(['x', 'X', '×']).map(whole_number).collect::<Result<_, _>>().map(Self)
    }
}

impl Extents {
    /// `ROWSxINNERxCOLS`, or one number for all three.
    pub fn shape(&self) -> Result<Shape, String> {
        match self.0[..] {
            [side] => Ok(Shape::cube(side)),
            [rows, inner, cols] => Ok(Shape::new(rows, inner, cols)),
            _ => Err(self.wrong_count("ROWSxINNERxCOLS")),
        }
    }

    /// `ROWSxCOLS`, or one number for both.
    pub fn size(&self) -> Result<Size, String> {
        match self.0[..] {
            [side] => Ok(Size::new(side, side)),
            [rows, cols] => Ok(Size::new(rows, cols)),
            _ => Err(self.wrong_count("ROWSxCOLS")),
        }
    }

    fn wrong_count(&self, form: &str) -> String {
        let text: Vec<String> = self.0.iter().map(usize::to_string).collect();
        format!("{} must be {form}, or one number", text.join("x"))
    }
}

pub fn whole_number(text: &str) -> Result<usize, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is not a whole number from 0 to {}", usize::MAX))
}

pub fn order(text: &str) -> Result<Order, String> {
    let order = Order::ALL.into_iter().find(|order| order.name().eq_ignore_ascii_case(text.trim()));
    order.ok_or_else(|| format!("the orders are {}", Order::ALL.map(Order::name).join(", ")))
}

pub fn block_sizes(text: &str) -> Result<BlockSizes, String> {
    match text.parse::<Extents>()?.shape()? {
        shape if shape.is_empty() => Err("each extent must be at least 1".into()),
        Shape { rows, inner, cols } => Ok(BlockSizes { rows, inner, cols }),
    }
}

pub fn word_bytes() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["1", "2", "4", "8", "16"]).try_map(|text| text.parse::<u32>())
}

/// The engine that the environment describes, with the block sizes of `--blocks` if it was given.
pub fn engine(blocks: Option<BlockSizes>) -> Result<Engine, VariableError> {
    let engine = Engine::from_variables(std::env::var_os)?;
    Ok(blocks.map_or(engine, |blocks| engine.with_blocks(blocks)))
}

/// What `sim` and `replay` can find out beside the counts.
#[derive(clap::Args)]
#[command(next_help_heading = "Analysis")]
pub struct StudyArgs {
    /// Sort the misses into compulsory, capacity and conflict misses. For a kernel, also try padding each row by one
    /// line
    #[arg(long, requires = "cache")]
    classify: bool,

    /// Measure exact reuse distances, and show LRU's misses at every capacity
    #[arg(long, visible_alias = "miss-curve")]
    reuse: bool,

    /// Show the misses of Belady's optimal replacement (up to 2^29 accesses)
    #[arg(long, visible_alias = "belady")]
    optimal: bool,
}

impl StudyArgs {
    pub fn studies(&self) -> Vec<Study> {
        let flags = [(self.classify, Study::Classes), (self.reuse, Study::MissCurve), (self.optimal, Study::Optimal)];
        flags.into_iter().filter_map(|(given, study)| given.then_some(study)).collect()
    }
}
