//! Values in postcard's wire format, which every version of the checkpoint uses.

use postcard::SerializerError;
use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Write};

/// The bytes do not hold the value that the format puts there.
pub(super) struct Malformed;

/// Reads a value from the front of `bytes`, and moves past it.
pub(super) fn take<V: DeserializeOwned>(bytes: &mut &[u8]) -> Result<V, Malformed> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).map_err(|_| Malformed)?;
    Ok(value)
}

/// Streams `value`, which postcard alone could only put in memory.
pub(super) fn write(value: &impl Serialize, to: impl Write) -> io::Result<()> {
    postcard::serialize_with_flavor(value, Stream(to)).map_err(|error| match error {
        SerializerError::PushError(cause) => cause,
        other => io::Error::other(other),
    })
}

struct Stream<W>(W);

impl<W: Write> Flavor for Stream<W> {
    type Output = ();
    type PushError = io::Error;
    type FinalizeError = io::Error;

    fn try_extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn try_push(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn finalize(self) -> io::Result<()> {
        Ok(())
    }
}
