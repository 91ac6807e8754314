//! Files that are compressed with gzip, Zstandard or xz.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

const BUFFER_BYTES: usize = 64 << 10;

/// The contents of a file.
pub struct Contents<'a> {
    pub bytes: Box<dyn Read + 'a>,
    pub was_compressed: bool,
}

/// Decompresses `input` if its first bytes say that it is compressed, so that a pipe needs no name.
pub fn open<'a>(mut input: impl Read + 'a) -> io::Result<Contents<'a>> {
    let mut magic = Vec::new();
    input.by_ref().take(6).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(input);
    let buffered = |whole| BufReader::with_capacity(BUFFER_BYTES, whole);
    let (format, decoder): (_, Box<dyn Read>) = match magic[..] {
        [0x1f, 0x8b, 8, ..] => ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(buffered(whole)))),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => ("xz", Box::new(lzma_rust2::XzReader::new(buffered(whole), true))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            ("Zstandard", Box::new(ZstdFrames { input: buffered(whole), frame: None }))
        }
        _ => return Ok(Contents { bytes: Box::new(whole), was_compressed: false }),
    };
    Ok(Contents { bytes: Box::new(Blamed { format, decoder }), was_compressed: true })
}

/// The name that a file has once it is decompressed.
pub fn inner_name(path: &Path) -> PathBuf {
    let is_compressed =
        path.extension().is_some_and(|it| ["gz", "zst", "xz"].iter().any(|ours| it.eq_ignore_ascii_case(ours)));
    if is_compressed { path.with_extension("") } else { path.to_owned() }
}

/// Names the compression in a decoder's errors, which by themselves only say such things as "unexpected end of file".
struct Blamed<'a> {
    format: &'static str,
    decoder: Box<dyn Read + 'a>,
}

impl Read for Blamed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let blame = |error: io::Error| {
            io::Error::new(error.kind(), format!("the {} data is truncated or damaged: {error}", self.format))
        };
        self.decoder.read(buffer).map_err(blame)
    }
}

/// Reads every frame of a Zstandard file, and checks each one's sum. `ruzstd` stops after the first, and checks none.
struct ZstdFrames<R> {
    input: R,
    frame: Option<FrameDecoder>,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(frame) = &mut self.frame else {
                if self.input.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                let mut frame = FrameDecoder::new();
                match frame.init(&mut self.input) {
                    Ok(()) => self.frame = Some(frame),
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length, ..
                    })) => {
                        io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    Err(error) => return Err(io::Error::other(error)),
                }
                continue;
            };
            if frame.can_collect() > 0 {
                return frame.read(buffer);
            } else if !frame.is_finished() {
                frame.decode_blocks(&mut self.input, BlockDecodingStrategy::UptoBlocks(1)).map_err(io::Error::other)?;
            } else if frame.get_checksum_from_data().is_some_and(|sum| Some(sum) != frame.get_calculated_checksum()) {
                return Err(io::Error::other("a checksum is wrong"));
            } else {
                self.frame = None;
            }
        }
    }
}
