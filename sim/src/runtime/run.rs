//! The scheduler's loop, and the end of a run.

use std::any::Any;
use std::mem;

use super::call::Stopped;
use super::coroutine::{Body, Coroutine};
use super::current::Lease;
use super::run_queue::RunQueue;
use super::thread::{Code, Mode};
use super::{State, ThreadId, WorldId, watchdog};
use crate::RunError;

pub(crate) fn run(home: &mut Option<Box<State>>) -> Result<(), RunError> {
    let state = home.as_mut().expect("a run gives the state back");
    state.began_unwinding = std::thread::panicking();
    let (world, names) = (state.id, state.hosts.iter().map(|host| host.name.clone()).collect());
    let pulse = state.pulse.clone();
    let Some(_lease) = Lease::new(home) else {
        return Err(RunError::Setup { why: "a world cannot run inside a simulated host".into() });
    };
    let _watch = watchdog::watch(&pulse, names).map_err(|why| RunError::Setup { why })?;

    run_while(world, |state| state.mains_left > 0);
    let mut failure = world.with(|state| state.failure.take());
    // Destructors may wait or panic, so unwinding is a run like any other. It starts again for as
    // long as that ends more threads.
    let mut left = usize::MAX;
    while let count = world.with(|state| state.threads.len())
        && (1..left).contains(&count)
    {
        left = count;
        world.with(State::doom_all);
        run_while(world, |state| !state.threads.is_empty());
        failure = failure.or(world.with(|state| state.failure.take()));
    }
    world.with(State::abandon_all);
    failure.map_or(Ok(()), Err)
}

fn run_while(world: WorldId, goes_on: impl Fn(&State) -> bool) {
    while let Some((id, code)) = world.with(|state| state.begin_turn(&goes_on)) {
        let mut coroutine = match code {
            Code::Suspended(coroutine) => coroutine,
            Code::Unstarted(body) => match start(world, body) {
                Some(coroutine) => coroutine,
                None => continue,
            },
            Code::Running => unreachable!("a running thread is not in the run queue"),
        };
        match coroutine.resume() {
            None => world.with(|state| {
                state.is_inside_thread = false;
                state.threads[id.0].code = Code::Suspended(coroutine);
            }),
            Some(outcome) => {
                coroutine.recycle();
                let panic = outcome.err().filter(|payload| !payload.is::<Stopped>());
                let message = panic.as_deref().map(panic_message);
                world.with(|state| state.end_thread(message));
            }
        }
    }
}

/// A doomed thread only drops its closure, on its own stack since that runs the user's code too.
fn start(world: WorldId, body: Body) -> Option<Coroutine> {
    let doomed = world.with(|state| state.thread().doomed);
    let body = if doomed { Box::new(move || drop(body)) } else { body };
    Coroutine::new(body)
        .inspect_err(|error| {
            let why =
                format!("cannot map a stack for another thread: {error}; see vm.max_map_count");
            world.with(|state| {
                state.fail(RunError::Setup { why });
                state.end_thread(None);
            });
        })
        .ok()
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(not a string)").to_owned()
}

impl State {
    fn begin_turn(&mut self, goes_on: impl Fn(&Self) -> bool) -> Option<(ThreadId, Code)> {
        if !goes_on(self) {
            return None;
        }
        let Some(id) = self.next_thread() else {
            self.fail_as_stuck();
            return None;
        };
        (self.current, self.is_inside_thread) = (id, true);
        let thread = &mut self.threads[id.0];
        thread.mode = Mode::Busy;
        self.pulse.switched_to(thread.host.0);
        self.fabric.note(u64::from(thread.host.0) << 32 | u64::from(thread.number));
        Some((id, mem::replace(&mut thread.code, Code::Running)))
    }

    fn end_thread(&mut self, panic: Option<String>) {
        self.is_inside_thread = false;
        let thread = self.threads.remove(self.current.0);
        self.mains_left -= usize::from(thread.number == 0);
        self.changed(thread.host);
        if let Some(message) = panic {
            let host = self.hosts[thread.host.index()].name.to_string();
            self.fail(RunError::Panicked { host, message });
        }
    }

    fn doom_all(&mut self) {
        self.horizon.progressed(self.fabric.now());
        for (index, thread) in &mut self.threads {
            thread.doomed = true;
            self.run_queue.push(ThreadId(index), self.fabric.now());
        }
    }

    /// Leaks the threads that could not be unwound. Nothing can safely be done with their stacks.
    fn abandon_all(&mut self) {
        self.threads.drain().for_each(mem::forget);
        (self.run_queue, self.mains_left) = (RunQueue::default(), 0);
    }
}
