//! Kernels that are generated at run time, each for one small product's shape, strides and factors.
//!
//! A compiled kernel must be told its strides and edges, and at these sizes that costs it a fifth of its time. It also can't
//! have a version for every way of filling a register from a narrow matrix. [`crate::plan::bands`] chooses among those ways,
//! [`product`] writes the loops, [`lanes`] the loads, stores and shuffles, and [`assembler`] encodes them.

mod assembler;
mod lanes;
mod memory;
mod product;

use alloc::vec::Vec;

use crate::arch::Scalar;
use crate::arch::isa::Isa;
use crate::kernel::product::Product;
use crate::plan::bands::Bands;
use crate::tuning::BandCosts;
use memory::ExecutableMemory;

/// Takes the first entries of A, B and C, and the kernel's constants.
type Entry<T> = unsafe extern "C" fn(*const T, *const T, *mut T, *const u8);

/// The code for one product.
#[derive(Debug)]
pub struct GeneratedKernel<T> {
    entry: Entry<T>,
    /// The constants, and then the code.
    memory: ExecutableMemory,
}

impl<T: Scalar + Into<f64>> GeneratedKernel<T> {
    /// Generates the kernel for a product, if it suits one and the system allows it.
    pub(crate) fn new(isa: Isa, costs: &BandCosts, product: &Product<T>) -> Option<Self> {
        if !ExecutableMemory::IS_SUPPORTED {
            return None;
        }
        let program = product::write(&Bands::cheapest(isa, costs, product)?, product);
        let mut bytes: Vec<u8> = program.constants.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        let code_offset = bytes.len();
        bytes.extend(program.code);
        let memory = ExecutableMemory::new(&bytes)?;
        // SAFETY: the code is a function with this signature, and `memory` keeps it for as long as the pointer is used.
        let entry = unsafe { core::mem::transmute::<*const u8, Entry<T>>(memory.start().add(code_offset)) };
        Some(Self { entry, memory })
    }
}

impl<T> GeneratedKernel<T> {
    /// Computes the product whose operands have these first entries.
    ///
    /// # Safety
    ///
    /// The processor must support the instruction set that was planned for. The product must be valid, with the planned
    /// shape and strides.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, a: *const T, b: *const T, c: *mut T) {
        // SAFETY: the code accesses only the operands' entries, its constants and its own frame.
        unsafe { (self.entry)(a, b, c, self.memory.start()) }
    }
}
