//! A loop of nothing but independent multiply-adds, which shows the most arithmetic that a core can do.

use core::hint::black_box;

use crate::arch::Vector;

/// Advances `CHAINS` independent chains of multiply-adds by `steps`, and returns the number of operations.
///
/// # Safety
///
/// The processor must support `V`.
pub(crate) unsafe fn peak_loop<V: Vector, const CHAINS: usize>(steps: usize, seed: V::Element) -> usize {
    // SAFETY: the processor supports `V`, and no memory is accessed.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let factor = black_box(V::splat(seed));
                let mut chains = [factor; CHAINS];
                for chain in &mut chains {
                    *chain = black_box(factor);
                }
                for _ in 0..steps {
                    for chain in &mut chains {
                        *chain = chain.mul_add(factor, *chain);
                    }
                }
                black_box(chains);
                2 * V::LANES * CHAINS * steps
            },
        )
    }
}
