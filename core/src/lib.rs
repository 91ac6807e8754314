#![doc = include_str!("../README.md")]
#![no_std]

#[cfg(all(feature = "model", not(target_os = "none")))]
extern crate std;

mod buffer;
pub mod cache;
pub mod driver;
pub mod dsp;
mod element;
mod error;
pub mod kernel;
pub mod kit;
pub mod lab;
pub mod laws;
pub mod matrix;
pub mod memory;
pub mod schedule;
mod size;

pub use element::Element;
pub use error::ShapeError;
