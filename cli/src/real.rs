//! Plays each script on threads of this process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use muslin::backend::panic_message;
use muslin::log::{Capture, Level};
use muslin::prelude::*;
use muslin_conformance::{Role, Script, Simulation, Solo, Stage, Take};
use muslin_real::RealHost;

use crate::ROLES;

/// This machine, with each role on a thread of its own and loopback TCP between them.
#[derive(Clone, Debug)]
pub struct RealStage {
    time_limit: Duration,
}

/// A role that has been started.
struct Player<T> {
    role: &'static str,
    log: Capture,
    end: Receiver<thread::Result<T>>,
}

impl Default for RealStage {
    fn default() -> Self {
        Self::new(Self::TIME_LIMIT)
    }
}

impl RealStage {
    /// Far more than the waits of any case add up to, so that only a hung call reaches it.
    pub const TIME_LIMIT: Duration = Duration::from_secs(120);

    /// A role that outlasts `time_limit` is given up on. Its thread cannot be stopped, and runs on.
    pub fn new(time_limit: Duration) -> Self {
        Self { time_limit }
    }

    fn start<T: Send + 'static>(&self, script: Script<RealHost, T>) -> io::Result<Vec<Player<T>>> {
        let bodies: Vec<Solo<RealHost, T>> = match script {
            Script::Alone(body) => vec![body],
            Script::Pair([requester, responder]) => {
                let host = RealHost::new();
                let listener = host.listen("127.0.0.1:0")?;
                let dialled = host.dial(&listener.address(), self.time_limit)?;
                let accepted = listener.accept_timeout(self.time_limit)?;
                vec![
                    Box::new(move |host| requester(host, dialled)),
                    Box::new(move |host| responder(host, accepted)),
                ]
            }
        };
        ROLES.into_iter().zip(bodies).map(|(role, body)| Player::start(role, body)).collect()
    }

    /// Plays one role, whose partner is in another process.
    pub fn play_role<T: Send + 'static>(&self, role: Role, body: Solo<RealHost, T>) -> Take<T> {
        let name = ROLES[usize::from(role == Role::Responder)];
        self.await_ends(Player::start(name, body).map(|player| vec![player]))
    }

    fn await_ends<T>(&self, players: io::Result<Vec<Player<T>>>) -> Take<T> {
        let start = Instant::now();
        let (mut ends, mut troubles, mut log) = (Vec::new(), Vec::new(), String::new());
        let players = players.unwrap_or_else(|error| {
            troubles.push(format!("the roles could not be started: {error}"));
            Vec::new()
        });
        for player in players {
            let role = player.role;
            let end = match player.end.recv_timeout(self.time_limit.saturating_sub(start.elapsed()))
            {
                Ok(Ok(end)) => Ok(end),
                Ok(Err(panic)) => Err(format!("the {role} panicked: {}", panic_message(&*panic))),
                Err(_) => Err(format!("the {role} did not end within {:?}", self.time_limit)),
            };
            ends.push(end.map_err(|trouble| troubles.push(trouble)).ok());
            // Both roles have this machine's name and pid, so their lines do not tell them apart.
            log += &format!("the {role}'s lines:\n{}", player.log.text());
        }
        let breakdown = (!troubles.is_empty()).then(|| troubles.join("; "));
        Take { ends, breakdown, log, digest: None }
    }
}

impl<T: Send + 'static> Player<T> {
    fn start(role: &'static str, body: Solo<RealHost, T>) -> io::Result<Self> {
        let host = RealHost::new();
        let log = host.log().capture(Level::Debug);
        let (sender, end) = mpsc::channel();
        thread::Builder::new().name(role.to_owned()).spawn(move || {
            // Nobody listens any more if the time ran out.
            let _ = sender.send(catch_unwind(AssertUnwindSafe(|| body(&host))));
        })?;
        Ok(Self { role, log, end })
    }
}

impl Stage for RealStage {
    type Host = RealHost;

    const BACKEND: &'static str = "verbs";

    fn simulation(&self) -> Option<Simulation> {
        None
    }

    fn play<T: Send + 'static>(&self, _: u64, script: Script<RealHost, T>) -> Take<T> {
        self.await_ends(self.start(script))
    }
}
