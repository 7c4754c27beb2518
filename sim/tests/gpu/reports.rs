//! What a user reads.

use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::gpu::Transport::{Ipc, Rc};
use muslin_protocols::gpu::{Post, Request};

use crate::scene::{End, PATIENCE, Result, alone, idle, scene};

/// Without line numbers, so that an edit of a test leaves its snapshot alone.
fn unnumbered(text: impl ToString) -> String {
    let text = text.to_string();
    let pieces =
        text.split(".rs:").map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    pieces.collect::<Vec<_>>().join(".rs")
}

fn put_lazily(end: &End, _: bool) -> Result {
    end.run(32, |thread, end| end.put(thread.warp(), 1, 1, Post::lazy()))?;
    Ok(end.endpoint.flush(PATIENCE)?)
}

fn load_without_a_barrier(end: &End, _: bool) -> Result {
    end.run(6, |thread, end| match thread.index() {
        0 => _ = end.await_count(thread, 1),
        5 => {
            end.host.sleep(Duration::from_secs(1));
            end.load(1);
        }
        _ => {}
    })
}

#[test]
fn a_doorbell_that_never_rings() {
    let sender = |end: &End, _| {
        end.run(1024, |thread, end| {
            let mut request = Request::new();
            end.put(thread.block(), 0, 1, Post::lazy().request(&mut request));
            request.wait(thread.block()).unwrap();
        })
    };
    insta::assert_snapshot!(unnumbered(scene(Rc, sender, idle).failure(1)));
}

#[test]
fn a_barrier_that_one_thread_of_1024_never_reaches() {
    let (mut world, _) = alone(1, (1, 1024), |thread, buffer| {
        while thread.index() == 5 && thread.counter_read(buffer, 8) == Ok(0) {}
        thread.sync_threads();
    });
    insta::assert_snapshot!(unnumbered(world.run().unwrap_err()));
}

#[test]
fn a_source_that_is_filled_too_late() {
    let sender = |end: &End, _| {
        end.run(2, |thread, end| match thread.index() {
            0 => end.put_and_wait(thread, 0, 1),
            _ => end.fill(0, 1),
        })
    };
    insta::assert_snapshot!(unnumbered(scene(Ipc, sender, idle).failure(1)));
}

#[test]
fn a_read_without_a_barrier_and_its_trace() {
    for transport in [Rc, Ipc] {
        let (mut world, _) = scene(transport, put_lazily, load_without_a_barrier).world(1, false);
        world.record();
        let (report, trace) = (unnumbered(world.run().unwrap_err()), world.trace().unwrap());
        let outline = trace.outline();
        let lines: Vec<_> = outline.lines().filter(|line| line.contains(" block ")).collect();
        insta::assert_snapshot!(
            format!("read_on_{transport}"),
            format!("{report}\n\n{}", lines.join("\n"))
        );
        assert!(trace.html().contains("block 0 thread 5, reports.rs:"));
    }
}
