//! The kernels, each written once over [`Memory`](crate::memory::Memory).
//!
//! The order of their accesses is part of their contract. It may differ only on plain slices, where nothing observes
//! it, and the result is the same bit for bit. Their loops are always inlined, so they are compiled with the
//! instruction set and the constant tile sizes of their caller.

pub mod axpy_dot;
pub mod matmul;
pub mod transpose;
