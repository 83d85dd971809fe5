//! The checkpoint file, whose layout is in docs/checkpoints.md.

use super::contents::{Checkpoint, refuse_checkpoint};
use super::replace::replace;
use super::version_1;
use super::wire::{self, Malformed};
use crate::base::prelude::*;
use crate::base::{Array, BoxError, Element, ErrorKind, NamedArrays, can_allocate, out_of_memory};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

const MAGIC: [u8; 8] = *b"THALWEG\n";
const VERSION: u32 = 2;
const HEADER: usize = 24;
const CHECKSUM: usize = 4;

fn describe_damage(symptom: &str) -> Error {
    refuse_checkpoint(format!(
        "the checkpoint is damaged: {symptom}; use an earlier copy, or start afresh"
    ))
}

/// Checks the first bytes of a checkpoint that is `len` bytes long, and returns its version.
fn check_header<T: Scalar>(bytes: &[u8], len: u64) -> Result<u64, Error> {
    if bytes.iter().zip(MAGIC).any(|(&byte, expected)| byte != expected) {
        return Err(refuse_checkpoint(
            "this is not a thalweg checkpoint, or its start is damaged; check the path",
        ));
    }
    let header = bytes.get(..HEADER).ok_or_else(|| describe_damage("it is cut short"))?;
    let number = |at: core::ops::Range<usize>| {
        header[at].iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
    };
    let (version, bits, stated_len) = (number(8..12), number(12..16), number(16..24));
    if !(1..=VERSION.into()).contains(&version) {
        return Err(refuse_checkpoint(format!(
            "the checkpoint has format version {version}, but this release reads only versions 1 to {VERSION}; upgrade thalweg"
        )));
    }
    if bits != 8 * size_of::<T>() as u64 {
        return Err(refuse_checkpoint(format!(
            "the checkpoint holds f{bits} values, not {}; load it as that type",
            T::NAME
        )));
    }
    if stated_len != len || len < (HEADER + CHECKSUM) as u64 {
        return Err(describe_damage(&format!("it has {len} bytes, not {stated_len}")));
    }
    Ok(version)
}

fn describe_io_error(verb: &str, path: &Path, error: impl Into<BoxError>) -> Error {
    let describe = |cause| {
        ErrorKind::Checkpoint(format!("cannot {verb} the checkpoint {}: {cause}", path.display()))
    };
    Error::caused_by(describe, error.into())
}

/// A writer that also takes the checksum of what passes through it.
struct ChecksumWriter<W>(W, crc32fast::Hasher);

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Streams the file's bytes, so that no second copy of the state is needed.
fn encode<T: Scalar>(arrays: &NamedArrays<'_>, to: impl Write) -> io::Result<()> {
    let size = postcard::serialized_size(&arrays.0).map_err(io::Error::other)?;
    let len = (HEADER + size + CHECKSUM) as u64;
    let bits = 8 * size_of::<T>() as u32;
    let mut buffer =
        BufWriter::with_capacity(1 << 16, ChecksumWriter(to, crc32fast::Hasher::new()));
    buffer.write_all(
        &[&MAGIC[..], &VERSION.to_le_bytes(), &bits.to_le_bytes(), &len.to_le_bytes()].concat(),
    )?;
    wire::write(&arrays.0, &mut buffer)?;
    let ChecksumWriter(mut to, checksum) = buffer.into_inner()?;
    to.write_all(&checksum.finalize().to_le_bytes())
}

/// Reads what [`encode`] wrote. Floats are copied in bulk, where serde would visit them one by one.
fn read_arrays(mut bytes: &[u8]) -> Result<NamedArrays<'static>, Malformed> {
    fn floats<V: Element, const N: usize>(
        bytes: &mut &[u8],
        from: impl Fn([u8; N]) -> V,
    ) -> Result<Array<'static>, Malformed> {
        let (_variant, len): (u8, usize) = wire::take(bytes)?;
        let entries = bytes.as_chunks().0.get(..len).ok_or(Malformed)?;
        *bytes = &bytes[len * N..];
        Ok(V::wrap(entries.iter().map(|&entry| from(entry)).collect()))
    }
    let mut arrays = NamedArrays::default();
    for _ in 0..wire::take::<usize>(&mut bytes)? {
        let name = wire::take(&mut bytes)?;
        // postcard begins an `Array` with the number of its variant.
        let array = match bytes.first() {
            Some(1) => floats(&mut bytes, f32::from_le_bytes)?,
            Some(2) => floats(&mut bytes, f64::from_le_bytes)?,
            _ => wire::take(&mut bytes)?,
        };
        arrays.0.push((name, array));
    }
    Ok(arrays)
}

pub(crate) fn save_arrays<T: Scalar>(arrays: &NamedArrays<'_>, path: &Path) -> Result<(), Error> {
    replace(path, |file| encode::<T>(arrays, file))
        .map_err(|error| describe_io_error("write", path, error))
}

impl<T: Scalar> Checkpoint<T> {
    /// Writes the checkpoint to `path`. The file is replaced whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. An older one is then left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        save_arrays::<T>(self.get_arrays()?, path.as_ref())
    }

    /// Reads a checkpoint from `path`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is damaged, or is for another float type or a later release.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let unreadable = |error| describe_io_error("read", path.as_ref(), error);
        let (mut file, mut bytes) = (File::open(&path).map_err(unreadable)?, Vec::new());
        // The header comes first, so that some other, huge file is never read in.
        (&mut file).take(HEADER as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        check_header::<T>(&bytes, file.metadata().map_err(unreadable)?.len())?;
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        Self::decode(&bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let version = check_header::<T>(bytes, bytes.len() as u64)?;
        let (body, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
        if crc32fast::hash(body).to_le_bytes() != checksum {
            return Err(describe_damage("its checksum is wrong"));
        }
        if !can_allocate(body.len()) {
            return Err(out_of_memory(body.len() / size_of::<T>()));
        }
        let arrays = match version {
            1 => version_1::read::<T>(&body[HEADER..]),
            _ => read_arrays(&body[HEADER..]),
        };
        arrays.map(Self::new).map_err(|Malformed| describe_damage("its contents break the format"))
    }
}

/// As the bytes of its file, so that it keeps every bit inside a format of yours, even JSON.
impl<T: Scalar> Serialize for Checkpoint<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (arrays, mut bytes) = (self.get_arrays().map_err(ser::Error::custom)?, Vec::new());
        encode::<T>(arrays, &mut bytes).map_err(ser::Error::custom)?;
        bytes.serialize(serializer)
    }
}

impl<'de, T: Scalar> Deserialize<'de> for Checkpoint<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(&Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
