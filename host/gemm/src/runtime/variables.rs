//! The environment variables that configure an engine.

use std::borrow::ToOwned;
use std::ffi::OsString;
use std::fmt;
use std::string::String;

use super::engine::Engine;
use crate::arch::isa::IsaError;

/// Why the environment variables don't describe an engine.
///
/// ```
/// let lookup = |name| (name == "TILEWRIGHT_NUM_THREADS").then(|| "many".into());
/// let error = tilewright_gemm::Engine::from_variables(lookup).unwrap_err();
/// assert_eq!(error, tilewright_gemm::VariableError::Threads("many".into()));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VariableError {
    /// `TILEWRIGHT_NUM_THREADS` has this value, which is not a positive number.
    Threads(String),
    /// `TILEWRIGHT_ISA` names no back end that this processor can run.
    Isa(IsaError),
}

impl fmt::Display for VariableError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Threads(text) => {
                write!(f, "TILEWRIGHT_NUM_THREADS is {text:?}, but must be a whole number from 1 up")
            }
            Self::Isa(error) => write!(f, "TILEWRIGHT_ISA: {error}"),
        }
    }
}

impl std::error::Error for VariableError {}

impl Engine {
    /// Makes an engine from `TILEWRIGHT_NUM_THREADS` and `TILEWRIGHT_ISA`, as `lookup` gives them. An empty variable
    /// counts as unset. The library never reads the environment on its own.
    ///
    /// ```
    /// let engine = tilewright_gemm::Engine::from_variables(std::env::var_os)?;
    /// # Ok::<(), tilewright_gemm::VariableError>(())
    /// ```
    pub fn from_variables(lookup: impl Fn(&'static str) -> Option<OsString>) -> Result<Self, VariableError> {
        let read = |name| Some(lookup(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty());
        let mut engine = Self::new();
        if let Some(text) = read("TILEWRIGHT_NUM_THREADS") {
            engine = engine.with_threads(text.parse().map_err(|_| VariableError::Threads(text))?);
        }
        if let Some(text) = read("TILEWRIGHT_ISA") {
            engine = text.parse().and_then(|isa| engine.with_isa(isa)).map_err(VariableError::Isa)?;
        }
        Ok(engine)
    }
}
