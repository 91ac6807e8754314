//! The elements of a modelled buffer.

/// An integer or a float. The model holds it as little-endian bytes. A descriptor is a buffer of these.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let descriptor = model.buffer::<u32>("descriptor", 0x2400_0000, 4)?;
/// assert_eq!(descriptor.extent().bytes, 16);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Word: Copy + Bytes {}

/// The encoding of a word. The trait is sealed, so that an encoding is always as long as its type.
pub trait Bytes: Sized {
    const ZERO: Self;
    type Encoded: AsRef<[u8]>;

    fn encode(self) -> Self::Encoded;

    /// The value whose bytes `fill` supplies.
    fn decode(fill: impl FnOnce(&mut [u8])) -> Self;
}

macro_rules! words {
    ($($word:ty)*) => {$(
        impl Word for $word {}

        impl Bytes for $word {
            const ZERO: Self = 0 as $word;
            type Encoded = [u8; size_of::<$word>()];

            fn encode(self) -> Self::Encoded {
                self.to_le_bytes()
            }

            fn decode(fill: impl FnOnce(&mut [u8])) -> Self {
                let mut encoded = Self::Encoded::default();
                fill(&mut encoded);
                Self::from_le_bytes(encoded)
            }
        }
    )*};
}

words!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64);
