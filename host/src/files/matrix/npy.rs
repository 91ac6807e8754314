//! NumPy's `.npy` format. `npyz` handles the header; the data moves in blocks, not entry by entry.

use std::io::{self, Read, Write};

use npyz::{AutoSerialize, DType, Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};
use num_complex::Complex;

use super::memory::{convert, reserve};
use super::{Entries, Error, Matrix, Order, Shape};
use crate::files::excerpt;
use crate::system::progress;

const MAGIC: &[u8] = b"\x93NUMPY";
/// A plain array's header has two brackets. A small structured dtype has a few more, and gets a better message.
const MOST_BRACKETS: usize = 6;
const BLOCK_BYTES: usize = 64 << 10;

/// Whether a file that starts with `head` is `.npy`, perhaps cut short.
pub fn is_npy(head: &[u8]) -> bool {
    !head.is_empty() && head.iter().zip(MAGIC).all(|(byte, magic)| byte == magic)
}

/// Reads the file whose first `MAX_HEADER_BYTES` are `head`.
pub fn read(head: &[u8], rest: impl Read, file_bytes: Option<u64>) -> Result<Matrix, Error> {
    let (header, data) = split_header(head)?;
    let held = file_bytes.map(|total| total.saturating_sub(header.len() as u64));
    let header = parse_header(&modernise(header))?;
    let unsupported = || Error::Dtype(excerpt(&header.dtype().descr()));
    let DType::Plain(dtype) = header.dtype() else { return Err(unsupported()) };
    let shape = match Shape::new(header.shape())? {
        Shape::Scalar => return Err(Error::Axes(0)),
        shape => shape,
    };

    let data = Data { input: data.chain(rest), len: shape.len(), held, endianness: dtype.endianness() };
    let entries = match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Float, 2) => Entries::F32(data.read(|bytes| half::f16::from_le_bytes(bytes).to_f32())?),
        (TypeChar::Float, 4) => Entries::F32(data.read(f32::from_le_bytes)?),
        (TypeChar::Float, 8) => Entries::F64(data.read(f64::from_le_bytes)?),
        (TypeChar::Bool, 1) => Entries::I64(data.read(|[byte]| (byte != 0).into())?),
        (TypeChar::Uint, 1) => Entries::I64(data.read(|[byte]| byte.into())?),
        (TypeChar::Uint, 2) => Entries::I64(data.read(|bytes| u16::from_le_bytes(bytes).into())?),
        (TypeChar::Uint, 4) => Entries::I64(data.read(|bytes| u32::from_le_bytes(bytes).into())?),
        (TypeChar::Uint, 8) => Entries::I64(to_signed(&data.read(u64::from_le_bytes)?)?),
        (TypeChar::Int, 1) => Entries::I64(data.read(|bytes| i8::from_le_bytes(bytes).into())?),
        (TypeChar::Int, 2) => Entries::I64(data.read(|bytes| i16::from_le_bytes(bytes).into())?),
        (TypeChar::Int, 4) => Entries::I32(data.read(i32::from_le_bytes)?),
        (TypeChar::Int, 8) => Entries::I64(data.read(i64::from_le_bytes)?),
        (TypeChar::Complex, 8) => Entries::C32(data.read_complex(f32::from_le_bytes)?),
        (TypeChar::Complex, 16) => Entries::C64(data.read_complex(f64::from_le_bytes)?),
        (TypeChar::Float | TypeChar::Complex, _) => return Err(Error::LongDouble(header.dtype().descr())),
        _ => return Err(unsupported()),
    };
    let order = if header.order() == npyz::Order::C { Order::RowMajor } else { Order::ColumnMajor };
    Ok(Matrix { shape, order, entries })
}

fn to_signed(values: &[u64]) -> Result<Vec<i64>, Error> {
    match values.iter().find(|&&value| i64::try_from(value).is_err()) {
        Some(&value) => Err(Error::Unsigned(value)),
        None => convert(values, u64::cast_signed),
    }
}

/// Rewrites, at the same length, the spellings that NumPy reads and `npyz` doesn't: Python 2's `2L` for an axis, and `=`
/// for this machine's byte order.
fn modernise(header: &[u8]) -> Vec<u8> {
    let mut header = header.to_vec();
    // The dictionary starts within the first twelve bytes, and those before it aren't text.
    for index in 13..header.len() {
        header[index] = match header[index - 1..=index] {
            [b'0'..=b'9', b'L'] => b' ',
            [b'\'' | b'"', b'='] => {
                if cfg!(target_endian = "big") {
                    b'>'
                } else {
                    b'<'
                }
            }
            _ => header[index],
        };
    }
    header
}

/// Finds the header's end here, because `npyz` would allocate whatever length the file claims.
fn split_header(head: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let end = match head.get(MAGIC.len()..) {
        Some(&[1, _, a, b, ..]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[_, _, a, b, c, d, ..]) => (u32::from_le_bytes([a, b, c, d]) as usize).saturating_add(12),
        _ => return Err(Error::TruncatedHeader),
    };
    head.split_at_checked(end).ok_or(Error::TruncatedHeader)
}

fn parse_header(header: &[u8]) -> Result<NpyHeader, Error> {
    let text = String::from_utf8_lossy(header);
    let dictionary = text[text.rfind("{'").unwrap_or(0)..].trim();
    let damaged = |cause: &str| Error::DamagedHeader { cause: cause.to_owned(), text: excerpt(dictionary) };
    // `npyz` takes time exponential in the depth of brackets, and multiplies the axes without checking for overflow.
    if text.matches(['(', '[', '{']).count() > MOST_BRACKETS {
        return Err(damaged("it describes more than a plain array"));
    }
    let axes = text.rsplit(['(', '[']).next().and_then(|tail| tail.split([')', ']']).next()).unwrap_or_default();
    Shape::new(&axes.split(',').filter_map(|axis| axis.trim().parse().ok()).collect::<Vec<_>>())?;
    NpyHeader::from_reader(header).map_err(|error| damaged(error.to_string().split(':').next().unwrap_or_default()))
}

/// What follows the header.
struct Data<R> {
    input: R,
    len: usize,
    /// The bytes in `input`, if known.
    held: Option<u64>,
    endianness: Endianness,
}

impl<R: Read> Data<R> {
    fn read<T, const BYTES: usize>(self, from_le_bytes: impl Fn([u8; BYTES]) -> T) -> Result<Vec<T>, Error> {
        self.read_in_parts(|[word]| from_le_bytes(word))
    }

    fn read_complex<T, const BYTES: usize>(
        self,
        from_le_bytes: impl Fn([u8; BYTES]) -> T,
    ) -> Result<Vec<Complex<T>>, Error> {
        self.read_in_parts(|[re, im]| Complex::new(from_le_bytes(re), from_le_bytes(im)))
    }

    /// Reads entries of `PARTS` numbers each.
    fn read_in_parts<T, const BYTES: usize, const PARTS: usize>(
        mut self,
        entry: impl Fn([[u8; BYTES]; PARTS]) -> T,
    ) -> Result<Vec<T>, Error> {
        let claimed = self.len as u64 * (BYTES * PARTS) as u64;
        let check_length = |held: u64| match held {
            _ if held < claimed => Err(Error::Truncated { claimed, held }),
            _ if held > claimed => Err(Error::TrailingData { claimed }),
            _ => Ok(()),
        };
        self.held.map_or(Ok(()), check_length)?;

        let mut values = reserve(self.len)?;
        let mut block = Vec::with_capacity(BLOCK_BYTES);
        let mut held = 0;
        while self.input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
            held += block.len() as u64;
            if held > claimed {
                break;
            }
            let (words, _) = block.as_chunks_mut::<BYTES>();
            if self.endianness == Endianness::Big {
                words.iter_mut().for_each(|word| word.reverse());
            }
            values.extend(words.as_chunks().0.iter().map(|&parts| entry(parts)));
            block.clear();
        }
        check_length(held).map(|()| values)
    }
}

/// Writes in this machine's byte order, as NumPy does.
pub fn write(matrix: &Matrix, out: &mut impl Write) -> io::Result<()> {
    match &matrix.entries {
        Entries::F32(values) => write_values(matrix, values, f32::to_ne_bytes, out),
        Entries::F64(values) => write_values(matrix, values, f64::to_ne_bytes, out),
        Entries::I32(values) => write_values(matrix, values, i32::to_ne_bytes, out),
        Entries::I64(values) => write_values(matrix, values, i64::to_ne_bytes, out),
        Entries::C32(values) => write_values(matrix, values, |it| bytemuck::cast::<_, [u8; 8]>([it.re, it.im]), out),
        Entries::C64(values) => write_values(matrix, values, |it| bytemuck::cast::<_, [u8; 16]>([it.re, it.im]), out),
    }
}

fn write_values<T: AutoSerialize + Copy, const BYTES: usize>(
    matrix: &Matrix,
    values: &[T],
    to_bytes: impl Fn(T) -> [u8; BYTES],
    out: &mut impl Write,
) -> io::Result<()> {
    let order = if matrix.order == Order::RowMajor { npyz::Order::C } else { npyz::Order::Fortran };
    let header = WriteOptions::new_header_only().dtype(T::default_dtype()).shape(&matrix.shape.axes()).order(order);
    header.writer(&mut *out).write_header_only()?;
    values.chunks(BLOCK_BYTES / BYTES).try_for_each(|block| {
        let words: Vec<_> = block.iter().map(|&value| to_bytes(value)).collect();
        progress::advance(block.len() as u64);
        out.write_all(words.as_flattened())
    })
}
