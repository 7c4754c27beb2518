//! Writes of 1 MiB, one at a time, with the `typical` profile and the checker on.

use std::hint::black_box;
use std::time::{Duration, Instant};

use muslin::prelude::*;
use muslin::{RemoteAddress, SendRequest};
use muslin_benches::{End, Outcome, add_pair};
use muslin_sim::{Profile, World};

const LENGTH: usize = 1 << 20;
const PAGE: usize = 4096;

/// Untouched pages would all be one page of zeros, which is cheap to read.
fn contents() -> Vec<u8> {
    (0..LENGTH).map(|index| (index % 251) as u8).collect()
}

/// Between whole pages, as regions are.
pub(crate) fn by_memcpy(count: u64) -> Duration {
    let mut both = vec![0_u8; 2 * LENGTH + PAGE];
    let start = both.as_ptr().align_offset(PAGE);
    let (source, target) = both[start..][..2 * LENGTH].split_at_mut(LENGTH);
    source.copy_from_slice(&contents());
    target.fill(1);
    let start = Instant::now();
    for _ in 0..count {
        black_box(&mut *target).copy_from_slice(black_box(source));
    }
    start.elapsed()
}

pub(crate) fn on_muslin(count: u64) -> Duration {
    let mut world = World::with_profile(1, Profile::typical());
    world.set_step_limit(u64::MAX);
    let client = add_pair(&mut world, "target", LENGTH, move |end| match end.is_client {
        true => write(end, count),
        false => expose(end).map(|()| Duration::ZERO),
    });
    world.run().unwrap();
    client.join().unwrap()
}

fn write(end: &End, count: u64) -> Outcome<Duration> {
    end.region.write(0, &contents())?;
    let target = RemoteAddress::from_bytes(&end.peer.receive()?).ok_or("no address")?;
    let write = SendRequest::write(end.region.entry(0, LENGTH), target).signaled();
    let start = Instant::now();
    for _ in 0..count {
        end.queue_pair.post_send(&write)?;
        end.next_completion()?;
    }
    let elapsed = start.elapsed();
    end.meet()?;
    Ok(elapsed)
}

fn expose(end: &End) -> Outcome<()> {
    end.region.write(0, &vec![1; LENGTH])?;
    end.peer.send(&end.region.remote(0).to_bytes())?;
    end.meet()?;
    assert!(end.region.read_to_vec(0, LENGTH)? == contents());
    Ok(())
}
