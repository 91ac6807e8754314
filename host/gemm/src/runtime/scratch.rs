//! Working memory for packed blocks. A small buffer is on the stack, and a larger one on the heap.

use core::mem::MaybeUninit;

use crate::arch::LINE_BYTES;
use crate::plan::Scratch;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; LINE_BYTES]>);

const STACK_LINES: usize = Scratch::STACK_BYTES / LINE_BYTES;

/// Lends `job` room for `length` elements, uninitialised and aligned to a cache line. Returns `None`, without running
/// `job`, if that much memory can't be had.
pub(crate) fn with_scratch<T>(length: usize, job: impl FnOnce(*mut T)) -> Option<()> {
    match length.checked_mul(size_of::<T>())?.div_ceil(LINE_BYTES) {
        ..=STACK_LINES => on_stack(job),
        #[cfg(feature = "alloc")]
        lines => heap::with_buffer(lines, |start| job(start.cast()))?,
        #[cfg(not(feature = "alloc"))]
        _ => return None,
    }
    Some(())
}

#[inline(never)]
fn on_stack<T>(job: impl FnOnce(*mut T)) {
    let mut lines = MaybeUninit::<[Line; STACK_LINES]>::uninit();
    job(lines.as_mut_ptr().cast());
}

#[cfg(feature = "alloc")]
mod heap {
    use alloc::vec::Vec;

    use super::{LINE_BYTES, Line};

    /// A block within one huge page causes no TLB misses, and spreads evenly over the sets of the caches.
    const HUGE_PAGE_LINES: usize = (2 << 20) / LINE_BYTES;

    /// Each thread keeps its buffer for the next call.
    #[cfg(feature = "std")]
    pub(super) fn with_buffer(lines: usize, job: impl FnOnce(*mut Line)) -> Option<()> {
        use core::cell::Cell;
        std::thread_local! {
            static KEPT: Cell<Option<Buffer>> = const { Cell::new(None) };
        }
        // The buffer is taken, not borrowed, so a nested call or one from a thread's destructors just gets a new one.
        let kept = KEPT.try_with(Cell::take).ok().flatten().filter(|buffer| buffer.lines >= lines);
        let mut buffer = kept.or_else(|| Buffer::new(lines))?;
        job(buffer.start());
        let _ = KEPT.try_with(|kept| kept.set(Some(buffer)));
        Some(())
    }

    #[cfg(not(feature = "std"))]
    pub(super) fn with_buffer(lines: usize, job: impl FnOnce(*mut Line)) -> Option<()> {
        Buffer::new(lines).map(|mut buffer| job(buffer.start()))
    }

    struct Buffer {
        /// Only its capacity is used.
        storage: Vec<Line>,
        /// The lines at the front of `storage` that are skipped to reach a huge page.
        skipped: usize,
        #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "only a kept buffer is measured"))]
        lines: usize,
    }

    impl Buffer {
        fn new(lines: usize) -> Option<Self> {
            let mut storage = Vec::<Line>::new();
            if !cfg!(all(target_os = "linux", feature = "std")) || lines < HUGE_PAGE_LINES / 4 {
                storage.try_reserve_exact(lines).ok()?;
                return Some(Self { storage, skipped: 0, lines });
            }
            let lines = lines.max(HUGE_PAGE_LINES);
            storage.try_reserve_exact(lines + HUGE_PAGE_LINES).ok()?;
            let skipped = (storage.as_ptr().addr() / LINE_BYTES).wrapping_neg() % HUGE_PAGE_LINES;
            #[cfg(all(target_os = "linux", feature = "std"))]
            // SAFETY: the range is ours, and the advice leaves its contents alone. If it is refused, small pages do.
            unsafe {
                let bytes = (lines - lines % HUGE_PAGE_LINES) * LINE_BYTES;
                libc::madvise(storage.as_mut_ptr().add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
            }
            Some(Self { storage, skipped, lines })
        }

        fn start(&mut self) -> *mut Line {
            self.storage.as_mut_ptr().wrapping_add(self.skipped)
        }
    }
}
