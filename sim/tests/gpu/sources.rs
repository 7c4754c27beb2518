//! Who may store to the source of a put, and when.

use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::gpu::Transport::{Ipc, Rc};
use muslin_protocols::gpu::{Part, Post, Request};
use muslin_sim::Rule;

use crate::scene::{End, PATIENCE, Result, TRANSPORTS, idle, part, scene};

const MOMENT: Duration = Duration::from_millis(1);

fn reuse(end: &End, fixed: bool) -> Result {
    end.run(32, move |thread, end| {
        let mut request = Request::new();
        end.put(thread.warp(), 0, 1, Post::no_delay().request(&mut request));
        if fixed {
            request.wait(thread.warp()).unwrap();
        }
        if thread.index() == 9 {
            end.fill(0, 2);
        }
    })?;
    Ok(end.endpoint.flush(PATIENCE)?)
}

#[test]
fn a_put_in_progress_owns_its_source() {
    scene(Rc, reuse, idle).always_breaks(Rule::BufferReused, &["fill(0", "put(thread"]);
}

#[test]
fn an_ipc_put_owns_nothing_once_it_returns() {
    scene(Ipc, |end, _| reuse(end, false), idle).is_silent();
}

#[test]
fn a_put_behind_the_doorbell_owns_its_source_already() {
    let sender = |end: &End, fixed| {
        end.run(1, move |thread, end| {
            end.put(thread, 0, 0, Post::lazy());
            end.fill(usize::from(fixed), 2);
        })?;
        Ok(end.endpoint.flush(PATIENCE)?)
    };
    scene(Rc, sender, idle).always_breaks(Rule::BufferReused, &["fill(", "put(thread"]);
}

#[test]
fn a_finding_names_the_put_and_not_the_call_that_rang_for_it() {
    let sender = |end: &End, fixed| {
        end.run(1, move |thread, end| {
            end.put(thread, 0, 0, Post::lazy());
            end.put(thread, 1, 0, Post::lazy());
            end.put(thread, 2, 0, Post::no_delay());
            end.fill(if fixed { 3 } else { 1 }, 2);
        })?;
        end.endpoint.flush(PATIENCE)?;
        end.fill(1, 3);
        Ok(())
    };
    scene(Rc, sender, idle).always_breaks(Rule::BufferReused, &["fill(if", "put(thread, 1"]);
}

#[test]
fn a_source_that_another_thread_fills_needs_a_barrier_whichever_comes_first() {
    for (transport, late) in TRANSPORTS.into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
        for post in [Post::lazy, Post::no_delay] {
            let sender = move |end: &End, fixed| {
                end.run(2, move |thread, end| {
                    if thread.index() == late {
                        end.host.sleep(MOMENT);
                    }
                    if thread.index() == 1 {
                        end.fill(0, 1);
                    }
                    if fixed {
                        thread.sync_threads();
                    }
                    if thread.index() == 0 {
                        end.put(thread, 0, 1, post());
                    }
                })?;
                Ok(end.endpoint.flush(PATIENCE)?)
            };
            scene(transport, sender, idle).always_breaks(Rule::WriteRace, &["fill(0", "put("]);
        }
    }
}

#[test]
fn data_must_have_come_before_it_is_forwarded() {
    let sender = |end: &End, _| end.run(1, |thread, end| end.put_and_wait(thread, 0, 1));
    let echo = |end: &End, fixed| {
        end.host.sleep(MOMENT);
        end.run(1, move |thread, end| {
            if fixed {
                end.await_count(thread, 1);
            }
            let back = Part { local_offset: 0, ..part(1) };
            end.list.put_single(thread, back, Post::no_delay()).accepted().unwrap();
        })?;
        Ok(end.endpoint.flush(PATIENCE)?)
    };
    for transport in TRANSPORTS {
        let calls = ["put_single(", "put_and_wait("];
        scene(transport, sender, echo).always_breaks(Rule::ReadTooEarly, &calls);
    }
}
