//! Types that a DMA driver can keep: descriptor fields, buffers, fences and cache maintenance.
//!
//! In firmware they compile to what one would write by hand. With the feature `model`, and while a `kit::DriverTest` runs,
//! the same source reports to the model instead, which names each hazard with its line. So the driver needs no generic
//! parameter, and no code for its tests.
//!
//! | in place of | use |
//! | --- | --- |
//! | `vcell::VolatileCell` | [`VolatileCell`] |
//! | an aligned array | [`DmaBuffer`] |
//! | `core::sync::atomic::fence` | [`fence`] |
//! | the data cache methods of `cortex_m::peripheral::SCB` | `DataCache`, which in firmware needs the feature `cortex-m` |

/// In a running test, returns from the enclosing function with what `$report` gives, unless that is `None`.
macro_rules! report_to_test {
    (|$session:ident| $report:expr) => {
        #[cfg(feature = "model")]
        if let Some(outcome) =
            crate::kit::dma::session::with(core::panic::Location::caller(), |$session| $report).flatten()
        {
            return outcome;
        }
    };
}

mod buffer;
// Without one of these, firmware that forgot the feature `cortex-m` would get maintenance that does nothing.
#[cfg(any(feature = "cortex-m", feature = "model", not(target_os = "none")))]
mod cache;
mod cell;

pub use core::sync::atomic::Ordering;

pub use buffer::DmaBuffer;
#[cfg(any(feature = "cortex-m", feature = "model", not(target_os = "none")))]
pub use cache::DataCache;
pub use cell::VolatileCell;

/// Does as [`core::sync::atomic::fence`], which on a Cortex-M is a `DMB`.
///
/// ```
/// use tilewright_core::driver::{Ordering, VolatileCell, fence};
///
/// let (length, status) = (VolatileCell::new(0_u32), VolatileCell::new(0_u32));
/// length.set(64);
/// fence(Ordering::Release); // The device must not see the status before the length.
/// status.set(1 << 31);
/// ```
#[inline]
pub fn fence(order: Ordering) {
    core::sync::atomic::fence(order);
    #[cfg(feature = "model")]
    crate::kit::dma::session::with(core::panic::Location::caller(), |session| session.model.cpu().fence(order));
}
