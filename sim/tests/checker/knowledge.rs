//! What one thread has polled, another knows only once it is told.

use std::sync::Arc;
use std::time::Duration;

use muslin::Access;
use muslin::prelude::*;
use muslin_sim::Rule::{BufferReused, ReadTooEarly, WriteRace};
use muslin_sim::{Profile, SimHost, World};

use crate::end::{DATA, End, FLAG, Outcome, Parts, Peer, SPARE};
use crate::scene::{idle, scene};

type Signal = Box<dyn FnOnce() -> Outcome + Send>;

/// `path` gives the two halves of a way to pass word. It must be used after the poll, not before.
#[track_caller]
fn passes_knowledge(path: fn(&End) -> (Signal, Signal)) {
    for (rule, call) in [(ReadTooEarly, "load("), (BufferReused, "store(")] {
        scene(
            move |a, fixed| {
                let ((tell, hear), end) = (path(a), a.clone());
                a.post(a.read(DATA).signaled())?;
                a.host.spawn(move || match fixed {
                    true => end.wait().and_then(|_| tell()),
                    false => tell().and_then(|()| end.wait().map(drop)),
                });
                hear()?;
                a.dawdle();
                if rule == ReadTooEarly { a.load(DATA).map(drop) } else { a.store(DATA, 1) }
            },
            idle,
        )
        .seeds(4)
        .breaks(rule, &[call, "post(a.read"]);
    }
}

#[test]
fn through_a_channel() {
    passes_knowledge(|a| {
        let (sender, receiver) = a.host.channel();
        (Box::new(move || Ok(sender.send(())?)), Box::new(move || Ok(receiver.receive()?)))
    });
}

#[test]
fn through_the_closing_of_a_channel() {
    passes_knowledge(|a| {
        let (sender, receiver) = a.host.channel::<()>();
        let close = move || {
            drop(sender);
            Ok(())
        };
        (Box::new(close), Box::new(move || receiver.receive().or(Ok(()))))
    });
}

#[test]
fn through_a_mutex_and_a_condition_variable() {
    passes_knowledge(|a| {
        let ours = Arc::new((a.host.mutex(false), a.host.condvar()));
        let theirs = Arc::clone(&ours);
        let tell = move || {
            *theirs.0.lock() = true;
            theirs.1.notify_one();
            Ok(())
        };
        let hear = move || {
            let mut told = ours.0.lock();
            while !*told {
                told = ours.1.wait(told);
            }
            Ok(())
        };
        (Box::new(tell), Box::new(hear))
    });
}

#[test]
fn through_a_released_word() {
    passes_knowledge(|a| {
        let (ours, theirs) = (a.clone(), a.clone());
        let tell = move || Ok(theirs.region.store_release(FLAG.start, 1)?);
        (Box::new(tell), Box::new(move || ours.acquire(FLAG.start, 1)))
    });
}

#[test]
fn through_an_out_of_band_connection() {
    fn dial(host: &SimHost) -> Outcome<Peer> {
        Ok(host.dial("a:2", Duration::MAX)?)
    }
    passes_knowledge(|a| {
        let (listener, host) = (a.host.listen("a:2").unwrap(), a.host.clone());
        let hear = move || Ok(listener.accept().map(drop)?);
        (Box::new(move || dial(&host).map(drop)), Box::new(hear))
    });
    passes_knowledge(|a| {
        let (ours, theirs) = (a.host.clone(), a.host.clone());
        let tell = move || Ok(theirs.listen("a:2")?.accept().map(drop)?);
        (Box::new(tell), Box::new(move || dial(&ours).map(drop)))
    });
}

#[test]
fn through_spawn_and_join() {
    scene(
        |a, fixed| {
            a.post(a.read(DATA).signaled())?;
            let (polling, reading) = (a.clone(), a.clone());
            let poller = a.host.spawn(move || polling.wait().map(drop));
            a.dawdle();
            if fixed {
                poller.join().unwrap()?;
            }
            a.host.spawn(move || reading.load(DATA).map(drop)).join().unwrap()
        },
        idle,
    )
    .breaks(ReadTooEarly, &["load(", "post(a.read"]);
}

#[test]
fn from_a_poster_to_the_thread_that_polls() {
    scene(
        |a, fixed| {
            let end = a.clone();
            let poller = a.host.spawn(move || end.wait().and_then(|_| end.tell()));
            if fixed {
                a.store(DATA, 1)?;
            }
            a.post(a.flag().signaled())?;
            if !fixed {
                a.store(0..8, 1)?;
            }
            poller.join().unwrap()
        },
        |b, _| b.hear().and_then(|()| b.run(b.read(DATA))),
    )
    .breaks(WriteRace, &["store(0..8", "run(b.read"]);
}

/// `a` writes to `b`, and word of it goes round by `c`.
fn triangle(seed: u64, by_fabric: bool, fixed: bool) -> World {
    let mut world = World::with_profile(seed, Profile::strict());
    let dial = |host: &SimHost, address| {
        Parts::new(host.clone(), host.dial(address, Duration::MAX)?, Access::FULL)
    };
    let accept = |host: &SimHost, address| {
        Parts::new(host.clone(), host.listen(address)?.accept()?, Access::FULL)
    };
    let tell = move |to: &End| if by_fabric { to.run(to.flag()) } else { to.tell() };
    let hear = move |by: &End| if by_fabric { by.acquire(FLAG.start, 1) } else { by.hear() };
    world.host("a", move |host| -> Outcome {
        let (b, c) = (dial(&host, "b:1")?, dial(&host, "c:1")?);
        b.post(b.write(DATA).signaled())?;
        if fixed {
            b.wait()?;
        }
        tell(&c)?;
        b.hear()
    });
    world.host("b", move |host| -> Outcome {
        let (a, c) = (accept(&host, "b:1")?, accept(&host, "b:2")?);
        hear(&c)?;
        a.dawdle();
        a.load(DATA).map(drop)
    });
    world.host("c", move |host| -> Outcome {
        let (a, b) = (accept(&host, "c:1")?, dial(&host, "b:2")?);
        hear(&a)?;
        tell(&b)?;
        b.hear()
    });
    world
}

#[test]
fn through_a_third_host() {
    for (seed, by_fabric) in (0..8).flat_map(|seed| [(seed, false), (seed, true)]) {
        triangle(seed, by_fabric, true).run().unwrap();
        let error = triangle(seed, by_fabric, false).run().unwrap_err();
        assert_eq!(error.findings()[0].rule(), ReadTooEarly);
    }
}

#[test]
fn through_a_word_that_the_peer_reads() {
    scene(
        |a, _| {
            while a.load(FLAG)? == [0; 8] {
                a.run(a.read(FLAG))?;
                a.dawdle();
            }
            a.run(a.read(DATA))
        },
        |b, fixed| {
            b.store(DATA, 1)?;
            match fixed {
                true => Ok(b.region.store_release(FLAG.start, 1)?),
                false => Ok(b.region.write_racy(FLAG.start, &[1])?),
            }
        },
    )
    .breaks(WriteRace, &["store(DATA", "run(a.read(DATA"]);
}

#[test]
fn through_a_counter_from_all_who_have_added_to_it() {
    scene(
        |a, _| {
            let other = a.new_link()?;
            other.post(a.write(SPARE))?;
            other.run(a.add(FLAG))?;
            a.dawdle();
            a.post(a.write(DATA))?;
            a.run(a.add(FLAG))?;
            a.tell()
        },
        |b, fixed| {
            let _other = b.new_link()?;
            b.acquire(FLAG.start, if fixed { 2 } else { 1 })?;
            b.load(SPARE)?;
            b.load(DATA)?;
            b.hear()
        },
    )
    .breaks(ReadTooEarly, &["load(DATA", "post(a.write(DATA"]);
}

#[test]
fn with_late_placement_a_completion_does_not_show_that_a_write_has_landed() {
    for base in ["strict", "typical"] {
        scene(
            |a, fixed| {
                a.run(a.write(DATA))?;
                if fixed {
                    a.run(a.read(SPARE))?;
                }
                a.tell()?;
                a.hear()
            },
            |b, _| {
                b.hear()?;
                b.load(DATA)?;
                b.tell()
            },
        )
        .under(
            format!("version = 1\nbase = '{base}'\nchoices.late_placement = true").parse().unwrap(),
        )
        .breaks(ReadTooEarly, &["load(", "run(a.write"]);
    }
}
