//! Measures stack use by stack painting: fill the unused stack with a known pattern, run the code, and find the
//! deepest word that changed.

use core::arch::asm;

const PAINT: u32 = 0x5aa5_c33c;
/// How many bytes below the caller's frame are painted. An emulated board has megabytes of free stack, and painting
/// all of it would be slow.
const WINDOW_BYTES: usize = 16 * 1024;

unsafe extern "C" {
    /// The end of the statics, as defined by the linker scripts of both cortex-m-rt and riscv-rt.
    static mut __sheap: u32;
}

/// Runs `work` and returns the bytes of stack that it wrote to.
///
/// # Panics
/// Panics if the stack grew into the statics, or if `work` used 16 KiB or more.
#[inline(never)]
pub fn measure(work: &mut dyn FnMut()) -> usize {
    let top = stack_pointer();
    let bottom = (&raw mut __sheap).addr().max(top - WINDOW_BYTES);
    // These are `while` loops because a call to an iterator method would write its own frame into the painted area.
    let mut address = bottom;
    while address < top {
        // SAFETY: the words between the statics and the stack pointer are RAM that nothing owns.
        unsafe { (address as *mut u32).write_volatile(PAINT) };
        address += 4;
    }

    core::hint::black_box(work)();

    let mut deepest = bottom;
    // SAFETY: these are the words that were painted above, and nothing owns them now that `work` has returned.
    while deepest < top && unsafe { (deepest as *const u32).read_volatile() } == PAINT {
        deepest += 4;
    }
    defmt::assert!(deepest > bottom, "the stack overflowed");
    top - deepest
}

#[inline(always)]
fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only copies a register.
    unsafe {
        #[cfg(target_arch = "arm")]
        asm!("mov {}, sp", out(reg) pointer, options(nomem, preserves_flags));
        #[cfg(target_arch = "riscv32")]
        asm!("mv {}, sp", out(reg) pointer, options(nomem, preserves_flags));
    }
    pointer
}
