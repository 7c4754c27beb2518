//! Everything in a world, and the passing of its time.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use muslin::backend::Suspect;
use muslin::log::Log;
use muslin_fabric::{Caller, Fabric, NicId, Notice, Profile, Time};
use slab::Slab;

use super::backoff::Streak;
use super::coroutine::Body;
use super::horizon::Horizon;
use super::outage::Condition;
use super::run_queue::RunQueue;
use super::thread::{Mode, Thread};
use super::watchdog::Pulse;
use super::{Noise, ThreadId, WaitList, WorldId};
use crate::RunError;
use crate::host::Network;

/// What an API call usually costs. The tail of `Rng::delay` stands for preemption.
const CALL_NS: u64 = 10;
const CALL_JITTER_NS: u32 = 64;
/// Threads and hosts do not start at once.
const START_JITTER_NS: u32 = 2048;
const DEFAULT_STEP_LIMIT: u64 = 100_000_000;

pub(crate) struct State {
    pub(crate) id: WorldId,
    pub(crate) seed: u64,
    pub(crate) fabric: Fabric,
    pub(crate) network: Network,
    /// A host has the number of its NIC.
    pub(crate) hosts: Vec<Machine>,
    pub(crate) host_names: BTreeMap<Arc<str>, NicId>,
    /// What protocols keep across hosts, for their own rules.
    pub(crate) shared: BTreeMap<u128, Arc<dyn Any + Send + Sync>>,
    pub(crate) horizon: Horizon,
    pub(crate) noise: Noise,
    pub(crate) step_limit: u64,
    pub(super) steps_left: u64,
    /// Those of all runs that have ended.
    pub(crate) calls: u64,
    pub(super) heals_pending: u32,
    /// When this run must hand back control, and whether that time has come.
    pub(super) stop_at: Time,
    pub(super) stopping: bool,
    /// Whether the running thread must go back to the scheduler, even if it is still due first.
    pub(super) interrupted: bool,
    /// The thread that is running, or that ran last.
    pub(crate) current: ThreadId,
    pub(super) threads: Slab<Thread>,
    pub(super) run_queue: RunQueue,
    /// When the running thread's call is over.
    current_due: Time,
    pub(super) is_inside_thread: bool,
    pub(super) mains_left: usize,
    /// Why the run must stop.
    pub(super) failure: Option<RunError>,
    /// Whether the real thread was already unwinding when the run began.
    pub(super) began_unwinding: bool,
    pub(super) pulse: Arc<Pulse>,
    pub(super) suspects: Vec<Weak<dyn Suspect>>,
    serials: u32,
}

/// The part of a host that the scheduler knows.
pub(crate) struct Machine {
    pub(crate) name: Arc<str>,
    pub(crate) log: Log,
    pub(crate) condition: Condition,
    /// Threads blocked on a completion channel or on asynchronous events.
    pub(crate) interrupt_waiters: WaitList,
    pub(crate) threads_logged: u32,
    /// How much address space its regions have taken.
    pub(crate) mapped: u64,
    /// Counts the changes that a spinning thread could see.
    pub(super) epoch: u64,
    pub(super) spinners: Vec<ThreadId>,
    /// How many threads of kernels it is running.
    pub(super) kernel_threads: u32,
    /// The number of the thread that runs its function, which a restart changes.
    pub(super) main_thread: u32,
    threads_spawned: u32,
}

impl State {
    pub(crate) fn new(seed: u64, profile: Profile) -> Self {
        let mut fabric = Fabric::new(seed, profile);
        fabric.start_checking();
        Self {
            id: WorldId::fresh(),
            seed,
            fabric,
            network: Network::default(),
            hosts: Vec::new(),
            host_names: BTreeMap::new(),
            shared: BTreeMap::new(),
            horizon: Horizon::default(),
            noise: Noise::MAX,
            step_limit: DEFAULT_STEP_LIMIT,
            steps_left: 0,
            calls: 0,
            heals_pending: 0,
            stop_at: Time::NEVER,
            stopping: false,
            interrupted: false,
            current: ThreadId(0),
            threads: Slab::new(),
            run_queue: RunQueue::default(),
            current_due: Time::NEVER,
            is_inside_thread: false,
            mains_left: 0,
            failure: None,
            began_unwinding: false,
            pulse: Pulse::of_this_thread(),
            suspects: Vec::new(),
            serials: 0,
        }
    }

    /// Adds the host of the NIC that was added last.
    pub(crate) fn add_host(&mut self, nic: NicId, name: Arc<str>, log: Log) {
        if self.host_names.insert(Arc::clone(&name), nic).is_some() {
            self.fail(RunError::Setup { why: format!("two hosts are called {name:?}") });
        }
        self.hosts.push(Machine {
            name,
            log,
            condition: Condition::default(),
            interrupt_waiters: WaitList::default(),
            threads_logged: 0,
            mapped: 0,
            epoch: 0,
            spinners: Vec::new(),
            kernel_threads: 0,
            main_thread: 0,
            threads_spawned: 0,
        });
    }

    pub(crate) fn spawn_main(&mut self, host: NicId, body: Body) {
        self.mains_left += 1;
        let thread = self.add_thread(host, body);
        thread.is_main = true;
        self.hosts[host.index()].main_thread = thread.number;
    }

    /// Starts a child of the running thread, and gives its number on its host.
    pub(crate) fn spawn(&mut self, host: NicId, body: Body) -> u32 {
        let knowledge = self.fabric.knowledge();
        let Thread { doomed, crashed, .. } = *self.thread();
        let child = self.add_thread(host, body);
        (child.knowledge, child.doomed, child.crashed) = (knowledge, doomed, crashed);
        child.number
    }

    fn add_thread(&mut self, host: NicId, body: Body) -> &mut Thread {
        let machine = &mut self.hosts[host.index()];
        let mut thread = Thread::new(self.seed, host, machine.threads_spawned, body);
        machine.threads_spawned += 1;
        let start = self.fabric.now() + self.noise.delay(&mut thread.schedule, START_JITTER_NS);
        let index = self.threads.insert(thread);
        self.run_queue.push(self.fabric.now(), ThreadId(index), start);
        &mut self.threads[index]
    }

    /// The thread that is making a call, unless the scheduler itself is dropping something.
    #[inline]
    pub(crate) fn running(&mut self) -> Option<&mut Thread> {
        self.threads.get_mut(self.current.0).filter(|_| self.is_inside_thread)
    }

    #[inline]
    pub(crate) fn thread(&mut self) -> &mut Thread {
        &mut self.threads[self.current.0]
    }

    /// Takes one of `waiters`, by seed: locks and condition variables promise no order.
    pub(crate) fn pick(&mut self, waiters: &mut Vec<ThreadId>) -> Option<ThreadId> {
        if waiters.len() < 2 || self.noise == Noise(0) {
            return (!waiters.is_empty()).then(|| waiters.remove(0));
        }
        let index = self.thread().schedule.below(waiters.len() as u64);
        Some(waiters.remove(index as usize))
    }

    /// A number for a new object, to tell it from all others in this world.
    pub(crate) fn serial(&mut self) -> u32 {
        self.serials = self.serials.wrapping_add(1);
        self.serials
    }

    pub(crate) fn host_name_list(&self) -> Vec<Arc<str>> {
        self.hosts.iter().map(|host| Arc::clone(&host.name)).collect()
    }

    /// The running thread at its last call.
    pub(crate) fn caller(&mut self) -> Option<Caller> {
        self.running().map(|thread| thread.caller(thread.last_call))
    }

    /// Tells the fabric that what follows is the work of a destructor.
    pub(crate) fn begin_drop(&mut self) {
        if let Some(caller) = self.caller() {
            self.fabric.set_caller(Caller { in_drop: true, ..caller });
        }
    }

    /// Those of this run too.
    pub(super) fn calls_so_far(&self) -> u64 {
        self.calls + (self.step_limit - self.steps_left)
    }

    #[inline]
    pub(super) fn must_stop(&self) -> bool {
        self.failure.is_some() || self.stopping
    }

    /// The first failure is the one that is reported.
    pub(crate) fn fail(&mut self, error: RunError) {
        self.failure.get_or_insert(error);
    }

    /// Notes that the running thread has done something, so it is not spinning.
    #[inline]
    pub(crate) fn acted(&mut self) {
        self.horizon.progressed(self.fabric.now());
        if let Some(thread) = self.running() {
            thread.streak = Streak::default();
        }
    }

    /// Notes a change that any thread of `host` could see by polling.
    #[inline]
    pub(crate) fn changed(&mut self, host: NicId) {
        self.horizon.progressed(self.fabric.now());
        self.hosts[host.index()].epoch += 1;
        self.wake_spinners(host);
    }

    /// Has the running thread woken by the next change on its host.
    #[inline]
    pub(crate) fn watch_host(&mut self) {
        let thread = &mut self.threads[self.current.0];
        if !std::mem::replace(&mut thread.listed, true) {
            self.hosts[thread.host.index()].spinners.push(self.current);
        }
    }

    /// Has the spinners of the running thread's host look again. Unless it is one of them, for
    /// they would keep each other awake.
    pub(crate) fn nudge_spinners(&mut self) {
        if let Some(thread) = self.running().filter(|thread| !thread.streak.is_spinning()) {
            let host = thread.host;
            self.wake_spinners(host);
        }
    }

    #[inline]
    fn wake_spinners(&mut self, host: NicId) {
        while let Some(id) = self.hosts[host.index()].spinners.pop() {
            if let Some(thread) = self.threads.get_mut(id.0) {
                thread.listed = false;
                self.wake(id);
            }
        }
    }

    pub(crate) fn wake(&mut self, id: ThreadId) {
        let Some(thread) = self.threads.get_mut(id.0).filter(|thread| thread.mode != Mode::Busy)
        else {
            return;
        };
        let due = self.fabric.now() + call_cost(self.noise, thread);
        self.make_due(id, due);
    }

    pub(super) fn make_due(&mut self, id: ThreadId, due: Time) {
        self.threads[id.0].mode = Mode::Busy;
        if self.is_inside_thread && id == self.current {
            self.current_due = self.current_due.min(due);
        } else {
            self.run_queue.push(self.fabric.now(), id, due);
        }
    }

    /// Wakes the threads that the fabric has news for.
    #[inline]
    pub(crate) fn take_notices(&mut self) {
        while let Some(notice) = self.fabric.take_notice() {
            self.on_notice(notice);
        }
    }

    #[inline(never)]
    fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Activity(host) => self.changed(host),
            Notice::Interrupt(host) => {
                self.changed(host);
                std::mem::take(&mut self.hosts[host.index()].interrupt_waiters).wake_all(self);
            }
            Notice::Health(host) => self.on_health(host),
            Notice::Alarm(token) => self.on_alarm(token),
        }
    }

    /// Lets time pass for the running thread until `due`. True if it must suspend meanwhile.
    #[inline]
    pub(super) fn pass_time(&mut self, due: Time) -> bool {
        if due < self.fabric.next_event().min(self.run_queue.next()) {
            self.fabric.advance(due);
            return false;
        }
        self.current_due = due;
        self.run_events();
        let due = self.current_due;
        let must_suspend = self.must_stop() || self.interrupted || self.run_queue.next() <= due;
        if !must_suspend {
            self.fabric.advance(due);
        } else if due != Time::NEVER {
            self.run_queue.push(self.fabric.now(), self.current, due);
        }
        must_suspend
    }

    /// The next thread to run, with the clock at its time. `None` if none ever will.
    #[inline]
    pub(super) fn next_thread(&mut self) -> Option<ThreadId> {
        self.current_due = Time::NEVER;
        loop {
            self.run_events();
            let due = self.run_queue.next();
            if self.must_stop() || due == Time::NEVER {
                return None;
            }
            self.fabric.advance(due);
            let id = self.run_queue.pop()?;
            let thread = &mut self.threads[id.0];
            thread.mode = Mode::Busy;
            let condition = &mut self.hosts[thread.host.index()].condition;
            if !condition.paused || thread.doomed {
                return Some(id);
            }
            condition.held.push(id);
        }
    }

    /// Runs the fabric until a thread is due.
    #[inline]
    fn run_events(&mut self) {
        while let event = self.fabric.next_event()
            && event <= self.run_queue.next()
            && event <= self.current_due
            && event != Time::NEVER
            && !self.must_stop()
        {
            self.fabric.step();
            self.take_notices();
            self.pulse.beat();
            self.check_horizon();
        }
    }
}

#[inline]
pub(super) fn call_cost(noise: Noise, thread: &mut Thread) -> u64 {
    if thread.crashed { 0 } else { CALL_NS + noise.delay(&mut thread.schedule, CALL_JITTER_NS) }
}
