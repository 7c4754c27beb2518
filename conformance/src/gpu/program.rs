//! The encoding of a kernel's program. The CUDA interpreter mirrors this file.
//!
//! Every thread goes through the instructions in order, and records one `i64` for each:
//!
//! ```text
//! id = blockIdx.x * blockDim.x + threadIdx.x
//! if id is not in first..end: the result is NOT_RUN
//! group = id                                            for Level::Thread
//!         blockIdx.x * ceil(blockDim.x / 32) + warp     for Level::Warp
//!         blockIdx.x                                    for Level::Block and Level::Grid
//! counter = counter_at + group * counter_stride
//! for round in 0..repeat:
//!     shift = group * stride + round * step             added to `local` and `remote` of each span
//!     for lap in 1..=LAPS_MAX:
//!         result = op
//!         unless UNTIL_DONE is set and the result is InProgress: break
//!         if lap > QUICK_LAPS: sleep for NAP
//!     if result < 0: break
//! ```
//!
//! All arithmetic wraps. A result is a status's number, unless [`Op`] says otherwise. Laps are
//! counted and not timed, so that all threads of a group give up together.

use std::time::Duration;

use muslin_protocols::gpu::Keys;

/// The result of an instruction that the thread passed over.
pub const NOT_RUN: i64 = i64::MIN;
/// Each thread has this many requests, which follow nothing when the kernel starts.
pub const REQUESTS: u32 = 8;
/// For a send that no request follows.
pub const NO_REQUEST: u32 = u32::MAX;
/// The laps of [`flags::UNTIL_DONE`] that follow each other at once.
pub const QUICK_LAPS: u32 = 20;
/// The pause after each later lap.
pub const NAP: Duration = Duration::from_millis(1);
/// The most laps.
pub const LAPS_MAX: u32 = 10_000;
/// How long [`Op::CounterAwait`] spins.
pub const WAIT_MAX: Duration = Duration::from_secs(10);

/// The bits of [`Instruction::flags`].
pub mod flags {
    /// A send rings the doorbell.
    pub const NO_DELAY: u32 = 1;
    /// The call is made again while it gives `InProgress`. Never set on a send.
    pub const UNTIL_DONE: u32 = 2;
    /// A line is logged at `DEBUG`, and not at `ERROR`.
    pub const DEBUG: u32 = 4;
}

/// What a kernel interprets: instructions, and the two tables that they point into.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub spans: Vec<Span>,
    pub keys: Vec<Keys>,
}

/// One step of a program: 96 bytes with no padding.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Instruction {
    /// What to do.
    pub op: Op,
    /// The group that makes the call.
    pub level: Level,
    /// See [`flags`].
    pub flags: u32,
    /// Below [`REQUESTS`], or [`NO_REQUEST`].
    pub request: u32,
    /// The first thread of the grid that runs it.
    pub first: u32,
    /// The thread after the last.
    pub end: u32,
    /// The id of the list, the endpoint or the buffer.
    pub object: u32,
    /// At least 1.
    pub repeat: u32,
    /// Where its spans start in [`Program::spans`].
    pub spans: u32,
    /// At most 16.
    pub span_count: u32,
    /// Where the keys of an endpoint's call start in [`Program::keys`].
    pub keys: u32,
    /// How many keys it is given.
    pub key_count: u32,
    /// The counter's element in the list, or among the keys.
    pub counter_index: u64,
    /// The counter's offset in its element or buffer. An endpoint's calls take an address.
    pub counter_at: u64,
    /// What is added, stored, awaited or logged.
    pub value: u64,
    /// How far each group's spans lie behind those of the group before.
    pub stride: u64,
    /// How far each round's spans lie behind those of the round before.
    pub step: u64,
    /// How far each group's counter lies behind that of the group before.
    pub counter_stride: u64,
}

const _: () = assert!(size_of::<Instruction>() == 96);

/// One write. A list's calls take offsets, and an endpoint's take addresses.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Span {
    pub index: u64,
    pub local: u64,
    pub remote: u64,
    pub length: u64,
}

/// With UCX's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Level {
    Thread = 0,
    Warp = 1,
    Block = 2,
    Grid = 3,
}

/// What an instruction does. From [`Self::CounterRead`] on, each thread acts alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Op {
    /// A list's `put_single` of the one span.
    ListPutSingle = 0,
    /// A list's `counter_inc`.
    ListCounterInc = 1,
    /// A list's `put_multi`, which takes only `value`.
    ListPutMulti = 2,
    /// A list's `put_multi_partial` of the spans.
    ListPutMultiPartial = 3,
    /// An endpoint's `put_single` of the one span, with the first of the keys.
    PutSingle = 4,
    /// An endpoint's `atomic_add`, with the first of the keys.
    AtomicAdd = 5,
    /// An endpoint's `put_multi` with all the keys. Indices are not used.
    PutMulti = 6,
    /// An endpoint's `put_multi_partial` with all the keys.
    PutMultiPartial = 7,
    /// An endpoint's `progress`.
    Progress = 8,
    /// The request's `progress`.
    RequestProgress = 9,
    /// The request's `check`.
    RequestCheck = 10,
    /// The request's `wait`. It has no bound, so cases use it only once the doorbell has rung.
    RequestWait = 11,
    /// `counter_read` in a buffer. It gives the counter, or the status of a refusal.
    CounterRead = 12,
    /// `counter_write` in a buffer.
    CounterWrite = 13,
    /// Spins on `counter_read` until it is at least `value`. It gives `Ok`, or `TimedOut` after
    /// [`WAIT_MAX`].
    CounterAwait = 14,
    /// `__syncthreads`. It gives `Ok`, as do the next four.
    SyncThreads = 15,
    /// `__syncwarp`.
    SyncWarp = 16,
    /// Logs `note VALUE`, with the value in decimal.
    Log = 17,
    /// Logs the string of the status whose number is `value as i32`.
    LogStatus = 18,
    /// Sets byte `local + i` of a buffer to `pattern_byte(value + remote + i)`, for each `i` below
    /// the length of the one span, with plain stores.
    Fill = 19,
    /// Gives how many of those bytes differ from that pattern, with plain loads.
    Compare = 20,
}

/// Never 0, and no shift of it is like it for long.
pub fn pattern_byte(position: u64) -> u8 {
    let spread = (position as u32).wrapping_mul(0x9e37_79b9);
    ((spread ^ (spread >> 15)).wrapping_mul(0x85eb_ca6b) >> 24) as u8 | 1
}
