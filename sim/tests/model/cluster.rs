//! Takes the steps of a case in a world.

use std::cell::{Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use muslin::Completion;
use muslin_sim::{Profile, World};

use crate::node::Node;
use crate::script::{HOSTS, Setup, Step};

/// Far longer than any delay, and than all the retries that there can be.
const SETTLING_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Cluster {
    world: World,
    board: Rc<RefCell<Board>>,
}

/// What the test and the hosts tell each other.
#[derive(Default)]
pub(crate) struct Board {
    /// For each host, the posts that it has yet to make.
    pub(crate) orders: [VecDeque<Step>; 2],
    /// When this run ends, and so when new orders may come.
    pub(crate) until: Duration,
    pub(crate) hosts_up: usize,
    pub(crate) closing: bool,
    pub(crate) lanes: Vec<Seen>,
}

/// What came of one lane.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) sends: Queue,
    pub(crate) receives: Queue,
    /// The far region at the end.
    pub(crate) region: Vec<u8>,
}

#[derive(Clone, Default)]
pub(crate) struct Queue {
    /// In the order of polling, each with the bytes that its buffer held just then.
    pub(crate) completions: Vec<(Completion, Vec<u8>)>,
    /// Each buffer at the end, by id.
    pub(crate) buffers: Vec<Vec<u8>>,
}

impl Cluster {
    pub(crate) fn connect(setup: &Setup) -> Self {
        let profile = if setup.strict { Profile::strict() } else { Profile::typical() };
        let mut world = World::with_profile(setup.seed, profile);
        // The requests race and use bad keys on purpose.
        world.disable_checker();
        let lanes = vec![Seen::default(); setup.lanes];
        let board = Rc::new(RefCell::new(Board { lanes, ..Board::default() }));
        for (side, name) in HOSTS.into_iter().enumerate() {
            let (setup, board) = (setup.clone(), Rc::clone(&board));
            world.host(name, move |host| Node::connect(host, side, &setup).serve(&board));
        }
        let mut cluster = Self { world, board };
        while cluster.board.borrow().hosts_up < HOSTS.len() {
            cluster.run(Duration::from_millis(1));
        }
        cluster
    }

    pub(crate) fn take(&mut self, step: Step) {
        match step {
            Step::Post { lane, .. } => self.board.borrow_mut().orders[lane % 2].push_back(step),
            Step::Receive { lane, .. } => {
                self.board.borrow_mut().orders[1 - lane % 2].push_back(step);
            }
            Step::Inject { fault, .. } => self.world.inject(fault),
            Step::Heal => self.world.heal(),
            Step::Run(time) => self.run(time),
        }
    }

    /// Lets the last posts meet the faults, heals, and waits for the hosts to end.
    pub(crate) fn finish(&mut self) {
        self.run(Duration::from_millis(3));
        self.world.heal();
        self.run(SETTLING_TIME);
        self.board.borrow_mut().closing = true;
        self.run(SETTLING_TIME);
        assert_eq!(self.board.borrow().hosts_up, 0);
    }

    pub(crate) fn seen(&self) -> Ref<'_, [Seen]> {
        Ref::map(self.board.borrow(), |board| &board.lanes[..])
    }

    fn run(&mut self, time: Duration) {
        self.board.borrow_mut().until = self.world.elapsed() + time;
        self.world.run_for(time).unwrap();
    }
}
