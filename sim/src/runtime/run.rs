//! The scheduler's loop, and the end of a run.

use std::any::Any;
use std::mem;

use muslin_fabric::{Time, What};

use super::call::Stopped;
use super::coroutine::{Body, Coroutine};
use super::current::Lease;
use super::thread::{Code, Thread};
use super::{Alarm, State, ThreadId, WorldId, watchdog};
use crate::RunError;

/// Runs until the hosts have finished, or until `stop_at`.
pub(crate) fn run(home: &mut Option<Box<State>>, stop_at: Time) -> Result<(), RunError> {
    with_lease(home, |world| {
        world.with(|state| state.begin_run(stop_at));
        run_while(world, State::has_hosts_left);
        let (failure, stopped) = world.with(|state| {
            state.calls = state.calls_so_far();
            (state.take_verdict(), state.stopping)
        });
        if stopped && failure.is_none() {
            return Ok(());
        }
        let late_failure = unwind_all(world);
        failure.or(late_failure).map_or(Ok(()), Err)
    })
}

/// Unwinds the threads of a world that will not run again.
pub(crate) fn unwind(home: &mut Option<Box<State>>) {
    if home
        .as_ref()
        .is_some_and(|state| state.threads.iter().any(|(_, thread)| thread.has_started()))
    {
        // Nobody is left to hear of a failure.
        let _ = with_lease(home, |world| unwind_all(world).map_or(Ok(()), Err));
    }
}

fn with_lease(
    home: &mut Option<Box<State>>,
    body: impl FnOnce(WorldId) -> Result<(), RunError>,
) -> Result<(), RunError> {
    let state = home.as_mut().expect("a run gives the state back");
    state.began_unwinding = std::thread::panicking();
    let (world, names, pulse) = (state.id, state.host_name_list(), state.pulse.clone());
    let Some(_lease) = Lease::new(home) else {
        return Err(RunError::Setup { why: "a world cannot run inside a simulated host".into() });
    };
    let _watch = watchdog::watch(&pulse, names).map_err(|why| RunError::Setup { why })?;
    body(world)
}

/// Destructors may wait or panic, so unwinding is a run like any other. It starts again for as
/// long as that ends more threads.
fn unwind_all(world: WorldId) -> Option<RunError> {
    let (mut failure, mut left) = (None, usize::MAX);
    while let count = world.with(|state| state.threads.len())
        && (1..left).contains(&count)
    {
        left = count;
        world.with(State::doom_all);
        run_while(world, |state| !state.threads.is_empty());
        failure = failure.or(world.with(|state| state.failure.take()));
    }
    world.with(State::abandon_all);
    failure
}

fn run_while(world: WorldId, goes_on: impl Fn(&State) -> bool) {
    while let Some(code) = world.with(|state| state.begin_turn(&goes_on)) {
        let mut coroutine = match code {
            Code::Suspended(coroutine) => coroutine,
            Code::Unstarted(body) => match start(world, body) {
                Some(coroutine) => coroutine,
                None => continue,
            },
            Code::Running => unreachable!("a running thread is not in the run queue"),
        };
        match coroutine.resume() {
            None => world.with(|state| state.end_turn().code = Code::Suspended(coroutine)),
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
fn start(world: WorldId, body: Body) -> Option<Box<Coroutine>> {
    let (doomed, count) = world.with(|state| (state.thread().doomed, state.threads.len()));
    super::coroutine::note_threads(count);
    let body = if doomed { Box::new(move || drop(body)) } else { body };
    Coroutine::new(body)
        .inspect_err(|error| {
            let why = format!(
                "cannot map a stack for another thread: {error}; raise vm.max_map_count, or in a \
                 sweep lower MUSLIN_THREADS"
            );
            world.with(|state| {
                state.fail(RunError::Setup { why });
                state.end_thread(None);
            });
        })
        .ok()
        .map(Box::new)
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(not a string)").to_owned()
}

impl State {
    fn begin_run(&mut self, stop_at: Time) {
        (self.stop_at, self.stopping, self.steps_left) = (stop_at, false, self.step_limit);
        if stop_at != Time::NEVER {
            self.horizon.allow_wait(self.fabric.now(), stop_at);
            self.set_alarm(stop_at, Alarm::Stop);
        }
        // A heal between runs may restart a host, which this run must then wait for.
        while self.fabric.next_event() == self.fabric.now() && !self.must_stop() {
            self.fabric.step();
            self.take_notices();
        }
    }

    #[inline]
    fn begin_turn(&mut self, goes_on: impl Fn(&Self) -> bool) -> Option<Code> {
        if !goes_on(self) {
            return None;
        }
        let Some(id) = self.next_thread() else {
            // A crash may have taken away the last restart that the run was waiting for.
            if !self.stopping && goes_on(self) {
                self.fail_as_stuck();
            }
            return None;
        };
        (self.current, self.is_inside_thread, self.interrupted) = (id, true, false);
        let thread = &mut self.threads[id.0];
        self.fabric.swap_knowledge(&mut thread.knowledge);
        self.fabric.mute_checker(thread.doomed);
        self.pulse.switched_to(thread.host.0);
        self.fabric.note(u64::from(thread.host.0) << 32 | u64::from(thread.number));
        Some(mem::replace(&mut thread.code, Code::Running))
    }

    #[inline]
    fn end_turn(&mut self) -> &mut Thread {
        self.is_inside_thread = false;
        let thread = &mut self.threads[self.current.0];
        self.fabric.swap_knowledge(&mut thread.knowledge);
        self.fabric.mute_checker(false);
        thread
    }

    fn end_thread(&mut self, panic: Option<String>) {
        self.end_turn();
        let thread = self.threads.remove(self.current.0);
        self.mains_left -= usize::from(thread.is_main);
        self.hosts[thread.host.index()].kernel_threads -= u32::from(thread.in_kernel.is_some());
        self.changed(thread.host);
        self.restart_if_due(thread.host);
        if let Some(mut message) = panic {
            message.extend(thread.in_kernel.map(|thread| format!(" (in {thread})")));
            self.fabric.record(thread.host, None, || What::Note(format!("panicked: {message}")));
            let host = self.hosts[thread.host.index()].name.to_string();
            self.fail(RunError::Panicked { host, message });
        }
    }

    fn doom_all(&mut self) {
        self.fabric.hold_recording(true);
        self.cancel_restarts();
        (self.stop_at, self.stopping, self.steps_left) = (Time::NEVER, false, self.step_limit);
        self.horizon.progressed(self.fabric.now());
        for (index, thread) in &mut self.threads {
            thread.doomed = true;
            self.run_queue.push(self.fabric.now(), ThreadId(index), self.fabric.now());
        }
    }

    /// Leaks the threads that could not be unwound. Nothing can safely be done with their stacks.
    fn abandon_all(&mut self) {
        self.cancel_restarts();
        self.fabric.take_findings();
        self.fabric.hold_recording(false);
        self.threads.drain().for_each(mem::forget);
        while self.run_queue.pop().is_some() {}
        self.mains_left = 0;
    }
}
