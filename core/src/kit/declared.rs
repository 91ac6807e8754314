//! The buffers that a test has declared.

use heapless::VecView;

use super::{Extent, KitError};

/// A buffer, with what a rig keeps about it.
pub(super) struct Declared<S> {
    pub name: &'static str,
    pub extent: Extent,
    pub state: S,
}

impl<S> Declared<S> {
    pub fn holds(&self, address: usize) -> bool {
        self.extent.addresses().contains(&address)
    }
}

/// Adds a buffer, unless it shares its name or any byte with another.
pub(super) fn declare<S: Default>(
    buffers: &mut VecView<Declared<S>>,
    buffer: &'static str,
    extent: Extent,
) -> Result<(), KitError> {
    extent.address.checked_add(extent.bytes).ok_or(KitError::AddressOverflow(buffer))?;
    if buffers.iter().any(|other| other.name == buffer) {
        return Err(KitError::DuplicateName(buffer));
    }
    if let Some(other) = buffers.iter().find(|other| other.extent.overlaps(extent)) {
        return Err(KitError::Overlap { buffer, other: other.name });
    }
    let full = KitError::TooManyBuffers { buffer, capacity: buffers.capacity() };
    buffers.push(Declared { name: buffer, extent, state: S::default() }).map_err(|_| full)
}
