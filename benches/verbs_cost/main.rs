//! The same loops on `muslin-real` and on bare `rdma-sys`, for `scripts/verbs-cost.py` to count.
//!
//! It prints a line for each call of [`measure`], after which callgrind writes a profile.

mod on_bare;
mod on_muslin;
mod rig;

use std::hint::black_box;
use std::sync::Mutex;

use rig::Rig;

/// A multiple of the length of the provider's rings, so that both sides wrap as often.
const ROUNDS: u64 = 128;
const CHAIN: usize = 16;
const INLINE: [u8; 32] = [7; 32];
const STEPS: [&str; 4] = ["post receives", "post sends", "poll both queues", "poll an empty queue"];

/// Takes the number of the round, which is the id of its requests.
type Step<'a> = Box<dyn FnMut(u64) + 'a>;
/// What one round does, in the order of [`STEPS`].
type Round<'a> = [Step<'a>; 4];
type Loop = fn(&Rig) -> Round<'_>;

fn main() {
    let loops: [(&str, Loop, Loop); 4] = [
        ("send", on_bare::send, on_muslin::send),
        ("inline write", on_bare::inline_write, on_muslin::inline_write),
        ("chain", on_bare::chain, on_muslin::chain),
        ("kept chain", on_bare::kept_chain, on_muslin::kept_chain),
    ];
    let rig = Rig::new();
    for (name, bare, muslin) in loops {
        for (side, mut round) in [("bare", bare(&rig)), ("muslin", muslin(&rig))] {
            for (index, step) in STEPS.iter().enumerate() {
                measure(&rig, &mut round, index);
                println!("{name}\t{side}\t{step}\t{ROUNDS}");
            }
        }
    }
    let mut round = on_muslin::send(&rig);
    round[3] = Box::new(|_| offend());
    measure(&rig, &mut round, 3);
    println!("control\tcontrol\tcontrol\t{ROUNDS}");
}

/// Runs whole rounds, and counts one step of each.
#[inline(never)]
fn measure(rig: &Rig, round: &mut Round<'_>, chosen: usize) {
    for id in 0..ROUNDS {
        for (index, step) in round.iter_mut().enumerate() {
            if index == 2 {
                rig.wait();
            }
            if index == chosen { counted(step, id) } else { step(id) }
        }
    }
}

#[inline(never)]
fn counted(step: &mut Step<'_>, id: u64) {
    step(id);
    // A tail call would hide the return from callgrind.
    black_box(());
}

/// An allocation, a lock and a system call, all of which the script must see.
fn offend() {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock();
    black_box(Box::new(std::process::id()));
}
