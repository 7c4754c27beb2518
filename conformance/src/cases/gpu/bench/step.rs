//! An instruction, with what it must give.

use std::fmt;
use std::ops::Range;

use muslin_protocols::gpu::Keys;

use super::*;
use crate::gpu::{BufferId, Instruction, NO_REQUEST, Span, flags};

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) code: Instruction,
    pub(crate) spans: Vec<Span>,
    pub(crate) keys: Vec<Keys>,
    pub(super) expected: i64,
}

impl Step {
    /// Every thread runs it once, alone, and must get `Ok`.
    pub(crate) fn new(op: Op, object: u32) -> Self {
        let code = Instruction {
            op,
            level: Level::Thread,
            flags: 0,
            request: NO_REQUEST,
            first: 0,
            end: u32::MAX,
            object,
            repeat: 1,
            spans: 0,
            span_count: 0,
            keys: 0,
            key_count: 0,
            counter_index: 0,
            counter_at: 0,
            value: 0,
            stride: 0,
            step: 0,
            counter_stride: 0,
        };
        Self { code, spans: Vec::new(), keys: Vec::new(), expected: 0 }
    }

    /// A request's `progress`, `check` or `wait`.
    pub(crate) fn ask(op: Op, request: u32) -> Self {
        Self::new(op, 0).request(request)
    }

    /// Makes progress until the request has ended.
    pub(crate) fn finish(request: u32) -> Self {
        Self::ask(Op::RequestProgress, request).until_done()
    }

    /// Reads, writes or awaits the counter at `offset` of a local buffer.
    pub(crate) fn counter(op: Op, buffer: BufferId, offset: usize, value: u64) -> Self {
        Self::new(op, buffer.0).with(|it| (it.counter_at, it.value) = (offset as u64, value))
    }

    /// Fills or compares `length` bytes at `offset` of a local buffer, with the pattern from
    /// `position` on. Each thread has the bytes after those of the thread before.
    pub(crate) fn bytes(op: Op, buffer: BufferId, [offset, position, length]: [usize; 3]) -> Self {
        let [local, remote, length] = [offset, position, length].map(|number| number as u64);
        let spans = vec![Span { index: 0, local, remote, length }];
        Self { spans, ..Self::new(op, buffer.0) }.with(|it| it.stride = length)
    }

    pub(crate) fn barrier() -> Self {
        Self::new(Op::SyncThreads, 0)
    }

    pub(crate) fn note(value: u64) -> Self {
        Self::new(Op::Log, 0).with(|it| it.value = value)
    }

    pub(crate) fn status_string(code: i32) -> Self {
        Self::new(Op::LogStatus, 0).with(|it| it.value = code as u64)
    }

    pub(crate) fn gives(self, status: Status) -> Self {
        self.gives_number(status.code().into())
    }

    pub(crate) fn gives_number(self, expected: i64) -> Self {
        Self { expected, ..self }
    }

    pub(crate) fn level(self, level: Level) -> Self {
        self.with(|it| it.level = level)
    }

    /// Only these threads of the grid run it.
    pub(crate) fn threads(self, threads: Range<u32>) -> Self {
        self.with(|it| (it.first, it.end) = (threads.start, threads.end))
    }

    pub(crate) fn request(self, request: u32) -> Self {
        self.with(|it| it.request = request)
    }

    pub(crate) fn lazy(self) -> Self {
        self.with(|it| it.flags &= !flags::NO_DELAY)
    }

    pub(crate) fn until_done(self) -> Self {
        self.with(|it| it.flags |= flags::UNTIL_DONE)
    }

    pub(crate) fn at_debug(self) -> Self {
        self.with(|it| it.flags |= flags::DEBUG)
    }

    pub(crate) fn times(self, repeat: u32) -> Self {
        self.with(|it| it.repeat = repeat)
    }

    /// Moves the spans on by `bytes` in each round.
    pub(crate) fn stepping(self, bytes: usize) -> Self {
        self.with(|it| it.step = bytes as u64)
    }

    /// Moves the spans and the counter on by so many bytes for each group.
    pub(crate) fn striding(self, spans: usize, counter: usize) -> Self {
        self.with(|it| (it.stride, it.counter_stride) = (spans as u64, counter as u64))
    }

    pub(super) fn with_only_keys(mut self, index: usize) -> Self {
        self.keys = self.keys.get(index).into_iter().copied().collect();
        self
    }

    /// The call's name in a log line.
    pub(crate) fn call(&self) -> &'static str {
        match self.code.op {
            Op::ListPutSingle | Op::PutSingle => "put_single",
            Op::ListCounterInc => "counter_inc",
            Op::AtomicAdd => "atomic_add",
            Op::ListPutMulti | Op::PutMulti => "put_multi",
            Op::ListPutMultiPartial | Op::PutMultiPartial => "put_multi_partial",
            Op::Progress | Op::RequestProgress => "progress",
            Op::RequestCheck => "check",
            Op::RequestWait => "wait",
            Op::CounterRead | Op::CounterAwait => "counter_read",
            Op::CounterWrite => "counter_write",
            _ => "a step that cannot fail",
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Instruction)) -> Self {
        change(&mut self.code);
        self
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at level {:?}", self.code.op, self.code.level)
    }
}
