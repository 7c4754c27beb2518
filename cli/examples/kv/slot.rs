//! The table's layout, on which the server and its clients agree.
//!
//! A slot is a checksum, the lengths of its key and its value, and then their bytes. A put is a
//! slot too, so the server copies it as it is. Zeroed memory is an empty slot.

pub(crate) const SLOTS: usize = 64;
/// More than any MTU, so that a read of a large value takes several packets.
pub(crate) const SLOT_LENGTH: usize = 8192;
const HEADER_LENGTH: usize = 8;

#[derive(Debug, PartialEq)]
pub(crate) enum Slot<'a> {
    Empty,
    Full {
        key: &'a [u8],
        value: &'a [u8],
    },
    /// It was read while the server was changing it.
    Torn,
}

/// The offsets at which `key` may be, in order. Nothing is deleted, so an empty slot ends a search.
pub(crate) fn offsets(key: &[u8]) -> impl Iterator<Item = usize> {
    let home = crc32fast::hash(key) as usize % SLOTS;
    (home..home + SLOTS).map(|index| index % SLOTS * SLOT_LENGTH)
}

/// Gives `None` if they do not fit in a slot.
pub(crate) fn encode(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    if HEADER_LENGTH + key.len() + value.len() > SLOT_LENGTH {
        return None;
    }
    let lengths = [key, value].map(|part| (part.len() as u16).to_le_bytes());
    let body = [lengths.as_flattened(), key, value].concat();
    Some([&crc32fast::hash(&body).to_le_bytes(), &body[..]].concat())
}

pub(crate) fn decode(bytes: &[u8]) -> Slot<'_> {
    let Some((&header, rest)) = bytes.split_first_chunk::<HEADER_LENGTH>() else {
        return Slot::Torn;
    };
    if header == [0; HEADER_LENGTH] {
        return Slot::Empty;
    }
    let [checksum @ .., k0, k1, v0, v1] = header;
    let key_length = usize::from(u16::from_le_bytes([k0, k1]));
    let length = key_length + usize::from(u16::from_le_bytes([v0, v1]));
    match bytes.get(checksum.len()..HEADER_LENGTH + length) {
        Some(body) if crc32fast::hash(body).to_le_bytes() == checksum => {
            let (key, value) = rest[..length].split_at(key_length);
            Slot::Full { key, value }
        }
        _ => Slot::Torn,
    }
}
