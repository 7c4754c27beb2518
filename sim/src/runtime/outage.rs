//! What faults do to a host's threads: pausing, crashing and restarting. And the alarms for that.

use std::rc::Rc;

use muslin::Errno;
use muslin_fabric::{NicId, Time};

use super::coroutine::Body;
use super::{State, ThreadId};

/// Makes the function of a host's next life.
pub(crate) type Reboot = Rc<dyn Fn() -> Body>;

/// A host's part in its faults.
#[derive(Default)]
pub(crate) struct Condition {
    pub(crate) reboot: Option<Reboot>,
    pub(super) paused: bool,
    /// Threads that came due during the pause.
    pub(super) held: Vec<ThreadId>,
    crashed: bool,
    crashes: u32,
    /// Whether a crash has cut its function short, and it has not restarted since.
    wants_restart: bool,
}

/// What the scheduler puts on the fabric's agenda.
#[derive(Clone, Copy)]
pub(crate) enum Alarm {
    /// The oldest message on its way to this end of a connection arrives.
    Deliver(usize),
    Heal,
    Stop,
}

impl State {
    pub(crate) fn set_alarm(&mut self, time: Time, alarm: Alarm) {
        let token = match alarm {
            Alarm::Deliver(end) => (end as u64) << 2,
            Alarm::Heal => 1,
            Alarm::Stop => 2,
        };
        self.fabric.set_alarm(time, token);
    }

    pub(super) fn on_alarm(&mut self, token: u64) {
        match token & 3 {
            0 => self.deliver((token >> 2) as usize),
            1 => {
                self.heals_pending -= 1;
                self.heal();
            }
            _ => self.stopping |= self.fabric.now() >= self.stop_at,
        }
    }

    pub(crate) fn heal(&mut self) {
        self.horizon.progressed(self.fabric.now());
        self.fabric.heal();
    }

    pub(crate) fn heal_at(&mut self, time: Time) {
        if time != Time::NEVER {
            self.heals_pending += 1;
            self.set_alarm(time, Alarm::Heal);
        }
    }

    /// Whether the running thread is being unwound by its host's crash.
    #[inline]
    pub(crate) fn has_crashed(&mut self) -> bool {
        self.running().is_some_and(|thread| thread.crashed)
    }

    /// Fails the verbs calls of such a thread, whatever has become of its NIC since.
    #[inline]
    pub(crate) fn require_alive(&mut self) -> Result<(), Errno> {
        if self.has_crashed() { Err(Errno::EIO) } else { Ok(()) }
    }

    /// How often a host has crashed.
    pub(crate) fn crashes(&self, host: NicId) -> u32 {
        self.hosts[host.index()].condition.crashes
    }

    pub(super) fn on_health(&mut self, host: NicId) {
        let health = self.fabric.health(host);
        self.changed(host);
        // The running thread may be one of those that must stop.
        self.interrupted = true;
        let condition = &mut self.hosts[host.index()].condition;
        condition.paused = health.paused;
        let crashes = !std::mem::replace(&mut condition.crashed, health.crashed) && health.crashed;
        if !health.paused || crashes {
            for thread in std::mem::take(&mut condition.held) {
                self.run_queue.push(self.fabric.now(), thread, self.fabric.now());
            }
        }
        if crashes {
            self.crash(host);
        }
        self.restart_if_due(host);
    }

    /// Its threads unwind in no time. So no other host runs meanwhile, and sees
    /// `std::thread::panicking`.
    fn crash(&mut self, host: NicId) {
        self.disconnect(host);
        self.fabric.forget_puts(host);
        let condition = &mut self.hosts[host.index()].condition;
        condition.crashes += 1;
        let mut victims = Vec::new();
        for (index, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.host == host) {
            condition.wants_restart |=
                thread.is_main && !thread.doomed && condition.reboot.is_some();
            (thread.doomed, thread.crashed) = (true, true);
            victims.push(ThreadId(index));
        }
        victims.into_iter().for_each(|thread| self.make_due(thread, self.fabric.now()));
    }

    /// The new life begins once the crash is over and the old one's threads have unwound.
    pub(super) fn restart_if_due(&mut self, host: NicId) {
        let condition = &mut self.hosts[host.index()].condition;
        if condition.wants_restart
            && !condition.crashed
            && !self.threads.iter().any(|(_, thread)| thread.host == host)
            && let Some(reboot) = condition.reboot.clone()
        {
            condition.wants_restart = false;
            self.spawn_main(host, reboot());
        }
    }

    /// Whether some host's function is running, or may yet start again.
    pub(crate) fn has_hosts_left(&self) -> bool {
        // When a run has a time limit, the test may heal after it.
        let may_heal = self.heals_pending > 0 || self.stop_at != Time::NEVER;
        self.mains_left > 0
            || (0..).map(NicId).zip(&self.hosts).any(|(nic, host)| {
                host.condition.wants_restart && (may_heal || self.fabric.will_restart(nic))
            })
    }

    /// A run that has ended restarts nothing.
    pub(super) fn cancel_restarts(&mut self) {
        for condition in self.hosts.iter_mut().map(|host| &mut host.condition) {
            condition.wants_restart = false;
            condition.held.clear();
        }
    }
}
