//! A thread's floating-point environment: its rounding, its treatment of subnormal numbers, and its exception flags.
//!
//! Rust assumes the default environment, but a C caller may have set another. The compiler can't fold the kernels'
//! arithmetic, whose operands it never knows, so they follow whichever is in force.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use core::arch::asm;

#[derive(Clone, Copy)]
pub(super) struct FloatState {
    modes: u32,
    /// The exceptions that have been raised.
    pub(super) flags: u32,
}

impl FloatState {
    /// The same modes, with these flags in place of its own.
    pub(super) fn with_flags(self, flags: u32) -> Self {
        Self { flags, ..self }
    }
}

#[cfg(target_arch = "x86_64")]
impl FloatState {
    const FLAGS: u32 = 0x3f;

    pub(super) fn current() -> Self {
        let mut word = 0_u32;
        // SAFETY: it stores MXCSR to `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        Self { modes: word & !Self::FLAGS, flags: word & Self::FLAGS }
    }

    pub(super) fn apply(self) {
        // SAFETY: the modes were read from this register, and the flags are cut to their field, so no reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(self.modes | self.flags & Self::FLAGS), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatState {
    pub(super) fn current() -> Self {
        let (modes, flags): (u64, u64);
        // SAFETY: it only reads two registers.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) modes, out(reg) flags, options(nostack, preserves_flags))
        };
        Self { modes: modes as u32, flags: flags as u32 }
    }

    pub(super) fn apply(self) {
        // SAFETY: the values were read from these registers.
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) u64::from(self.modes), in(reg) u64::from(self.flags), options(nostack))
        };
    }
}

/// On other processors the workers keep their own environment.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl FloatState {
    pub(super) fn current() -> Self {
        Self { modes: 0, flags: 0 }
    }

    pub(super) fn apply(self) {
        let _ = self.modes;
    }
}
