//! "When a write may be read", row by row. The reader is late, so the bytes are always there.

use muslin::SendRequest;
use muslin::prelude::*;
use muslin_sim::{Profile, Rule};

use crate::end::{DATA, End, FLAG, Outcome, SPARE};
use crate::scene::{Scene, scene};

const PLACES: &[&str] = &["load(DATA", "post(a.write(DATA"];

#[track_caller]
fn write_data(a: &End) -> Outcome {
    a.store(DATA, 7)?;
    a.post(a.write(DATA))
}

fn read_data(b: &End) -> Outcome {
    b.dawdle();
    assert_eq!(b.load(DATA)?, [7; DATA.end]);
    Ok(())
}

/// `notice` follows the write on its own queue pair once fixed, and before that on another.
fn noticed(notice: fn(&End) -> SendRequest<'static>, is_message: bool) -> Scene {
    scene(
        move |a, fixed| {
            let other = a.new_link()?;
            write_data(a)?;
            if fixed { a.run(notice(a)) } else { other.run(notice(a)) }
        },
        move |b, fixed| {
            let other = b.new_link()?;
            if is_message {
                let link = if fixed { b } else { &other };
                link.queue_pair.post_receive(&muslin::ReceiveRequest::new(b.entry(SPARE)))?;
                link.wait()?;
            } else {
                b.acquire(FLAG.start, 1)?;
            }
            read_data(b)
        },
    )
}

#[track_caller]
fn needs_the_same_queue_pair(scene: Scene) {
    scene.breaks(Rule::ReadTooEarly, &["load(DATA", "write_data(a)"]);
}

#[test]
fn a_receive_for_a_later_request_is_enough() {
    let notices: [fn(&End) -> SendRequest<'static>; 3] = [
        |a| a.send(SPARE),
        |a| a.send(0..0),
        |a| SendRequest::write_with_immediate(a.entry(0..0), a.remote, 1),
    ];
    for notice in notices {
        needs_the_same_queue_pair(noticed(notice, true));
        needs_the_same_queue_pair(noticed(notice, true).relaxed());
    }
}

#[test]
fn the_receive_of_the_write_itself_is_enough() {
    let scene = scene(
        |a, _| {
            a.store(DATA, 7)?;
            a.run(SendRequest::write_with_immediate(a.entry(DATA), a.remote, 1))
        },
        |b, fixed| {
            b.receive(0..0)?;
            if fixed {
                b.wait()?;
            }
            read_data(b)
        },
    );
    for scene in [scene.relaxed(), scene] {
        scene.breaks(Rule::ReadTooEarly, &["load(DATA", "run(SendRequest::write_with"]);
    }
}

#[test]
fn a_flag_set_by_a_later_atomic_is_enough() {
    let notices: [fn(&End) -> SendRequest<'static>; 2] = [
        |a| a.add(FLAG),
        |a| SendRequest::compare_swap(a.entry(SPARE), a.remote.offset(FLAG.start), 0, 1),
    ];
    for notice in notices {
        needs_the_same_queue_pair(noticed(notice, false));
        needs_the_same_queue_pair(noticed(notice, false).relaxed());
    }
}

#[test]
fn a_flag_set_by_a_later_write_is_enough_without_relaxed_ordering() {
    needs_the_same_queue_pair(noticed(|a| a.flag(), false));
    let scene = scene(
        |a, _| {
            write_data(a)?;
            a.run(a.flag())
        },
        |b, _| b.acquire(FLAG.start, 1).and_then(|()| read_data(b)),
    );
    scene.relaxed().always_breaks(Rule::ReadTooEarly, &["load(DATA", "write_data(a)"]);
}

#[test]
fn a_flag_set_by_an_earlier_write_is_not_enough() {
    scene(
        |a, fixed| {
            a.store(DATA, 7)?;
            if !fixed {
                a.post(a.flag())?;
            }
            a.post(a.write(DATA))?;
            if fixed { a.post(a.flag()) } else { Ok(()) }
        },
        |b, _| b.acquire(FLAG.start, 1).and_then(|()| read_data(b)),
    )
    .breaks(Rule::ReadTooEarly, PLACES);
}

#[test]
fn a_flag_must_be_acquired() {
    scene(
        |a, _| {
            a.store(DATA, 7)?;
            a.post(a.write(DATA))?;
            a.post(a.flag())
        },
        |b, fixed| {
            let mut flag = [0];
            while flag == [0] {
                b.region.read_racy(FLAG.start, &mut flag)?;
            }
            if fixed {
                b.acquire(FLAG.start, 1)?;
            }
            read_data(b)
        },
    )
    .breaks(Rule::ReadTooEarly, PLACES);
}

#[test]
fn word_after_a_later_read_or_atomic_is_enough() {
    let flushes: [fn(&End) -> SendRequest<'static>; 3] =
        [|a| a.read(SPARE), |a| a.read(0..0), |a| a.add(SPARE)];
    for flush in flushes {
        let scene = scene(
            move |a, fixed| {
                a.store(DATA, 7)?;
                a.post(a.write(DATA))?;
                a.post(flush(a).signaled())?;
                if fixed {
                    a.wait()?;
                }
                a.tell()
            },
            |b, _| b.hear().and_then(|()| read_data(b)),
        );
        scene.breaks(Rule::ReadTooEarly, PLACES);
        scene.relaxed().breaks(Rule::ReadTooEarly, PLACES);
    }
}

#[test]
fn word_after_the_completion_is_enough_without_relaxed_ordering() {
    let completed = |always_waits: bool| {
        move |a: &End, fixed: bool| {
            let other = a.new_link()?;
            a.store(DATA, 7)?;
            a.post(a.write(DATA).signaled())?;
            if fixed || always_waits {
                a.wait()?;
            }
            other.run(a.flag())
        }
    };
    let reader = |b: &End, _| {
        let _other = b.new_link()?;
        b.acquire(FLAG.start, 1)?;
        read_data(b)
    };
    scene(completed(false), reader).breaks(Rule::ReadTooEarly, PLACES);
    scene(completed(true), reader).relaxed().always_breaks(Rule::ReadTooEarly, PLACES);
}

#[test]
fn a_flag_inside_the_write_is_enough_where_bytes_land_in_order() {
    let scene = scene(
        |a, _| {
            a.store(DATA, 7)?;
            a.post(a.write(DATA))?;
            a.run(a.flag())
        },
        |b, fixed| {
            b.acquire(if fixed { DATA.end - 8 } else { DATA.end - 16 }, 1)?;
            read_data(b)?;
            // Learning more must not make it forget.
            if fixed {
                b.acquire(FLAG.start, 1)?;
                b.load(DATA)?;
            }
            Ok(())
        },
    );
    for scene in [scene.relaxed(), scene] {
        scene.under(Profile::typical()).breaks(Rule::ReadTooEarly, PLACES);
    }
}

#[test]
fn a_flag_inside_the_write_is_not_enough_otherwise() {
    for bytes in [DATA, 0..64] {
        let (written, read) = (bytes.clone(), bytes.clone());
        let scene = scene(
            move |a, _| {
                a.store(DATA, 7)?;
                a.run(a.write(written.clone()))
            },
            move |b, _| {
                b.acquire(bytes.end - 8, 1)?;
                b.load(read.clone()).map(drop)
            },
        );
        for scene in [scene.relaxed(), scene] {
            let scene = scene.under(Profile::strict());
            scene.always_breaks(Rule::ReadTooEarly, &["load(", "run(a.write("]);
        }
    }
}
