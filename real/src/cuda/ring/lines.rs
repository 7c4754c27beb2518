//! Log lines from kernels. The layout is `LogRing` in `log.cuh`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use muslin::backend::GpuThread;
use muslin::log::{Level, Log};

use super::{MESSAGE_MAX, Words};

/// One for each thread of the largest grid that Rust kernels have.
pub(in crate::cuda) const LOG_LINES: usize = 4096;
pub(in crate::cuda) const FILE_NAME_MAX: usize = 96;

pub(super) const WRITTEN: usize = 0;
const LOST: usize = 1;
pub(super) const READ: usize = 16;
pub(super) const LINES: usize = 32;
const FILE: usize = 4;
const MESSAGE: usize = FILE + FILE_NAME_MAX / 8;
const LINE_WORDS: usize = MESSAGE + MESSAGE_MAX / 8;

pub(in crate::cuda) struct Lines<W> {
    words: W,
    size: u64,
    read: u64,
    lost: u64,
}

impl<W: Words> Lines<W> {
    pub(in crate::cuda) fn words_for(size: usize) -> usize {
        LINES + size * LINE_WORDS
    }

    pub(in crate::cuda) fn new(words: W, size: usize) -> Self {
        Self { words, size: size as u64, read: 0, lost: 0 }
    }

    /// Writes the lines that have come to `log`, and how many found the ring full.
    pub(in crate::cuda) fn drain(&mut self, log: &Log) {
        // The bound only matters if a kernel has written over the ring.
        let written = self.words.load(WRITTEN, Acquire).min(self.read + self.size);
        while self.read < written {
            let start = LINES + (self.read % self.size) as usize * LINE_WORDS;
            let [level, thread, block, line] = std::array::from_fn(|i| self.words.read(start + i));
            let file = self.text(start + FILE, FILE_NAME_MAX);
            let message = self.text(start + MESSAGE, MESSAGE_MAX);
            self.read += 1;
            self.words.store(READ, self.read, Release);

            let author = GpuThread { thread: thread as u32, block: block as u32 };
            let level = Level::ALL.get(level as usize).copied().unwrap_or(Level::Error);
            log.write_as(Some(author), level, &file, line as u32, format_args!("{message}"));
        }
        let lost = self.words.load(LOST, Relaxed);
        if lost > self.lost {
            let count = lost - std::mem::replace(&mut self.lost, lost);
            let why = "kernels wrote them faster than the host could read";
            log.write(Level::Error, format_args!("{count} device lines were lost: {why}"));
        }
    }

    fn text(&self, start: usize, size: usize) -> String {
        let bytes =
            (start..start + size / 8).flat_map(|index| self.words.read(index).to_ne_bytes());
        String::from_utf8_lossy(&bytes.take_while(|byte| *byte != 0).collect::<Vec<_>>()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::atomic::Ordering;

    use muslin::Host;

    use super::*;

    impl Words for &[Cell<u64>] {
        fn load(&self, index: usize, _: Ordering) -> u64 {
            self.read(index)
        }

        fn store(&self, index: usize, value: u64, _: Ordering) {
            self.write(index, value);
        }

        fn read(&self, index: usize) -> u64 {
            self[index].get()
        }

        fn write(&self, index: usize, value: u64) {
            self[index].set(value);
        }
    }

    #[test]
    fn each_lost_line_is_reported_once() {
        let (host, words) = (crate::RealHost::new(), vec![Cell::new(0); LINES]);
        let (capture, mut lines) = (host.log().capture(Level::Error), Lines::new(&words[..], 1));
        for lost in [0, 3, 3, 5] {
            words[LOST].set(lost);
            lines.drain(host.log());
        }
        let text = capture.text();
        let counts = text.lines().map(|line| &line.split_once("ERROR ").unwrap().1[..24]);
        assert!(counts.eq(["3 device lines were lost", "2 device lines were lost"]), "{text}");
    }
}
