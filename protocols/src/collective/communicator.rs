//! One rank's handle to a clique, with the buffer level of the calls.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muslin::{ElementType, Reduction};

use super::call::{Call, Collective};
use super::{Arrays, At, CollectiveErrorKind, Context, Library, Result};

/// One rank of a clique. Every rank must make the same calls, in the same order.
///
/// A call returns when this rank's result is in place. One that is refused for its arguments has
/// sent nothing, and does not count as a call. After any other failure but a mismatch the
/// communicator is dead: the destination may hold anything, and later calls fail at once.
///
/// Dropping it leaves the clique. A rank that gives up early should [`abort`](Self::abort).
pub struct Communicator<L: Library> {
    /// The error is what it died of.
    session: Result<L::Session>,
    context: Context<L>,
    count: usize,
    rank: usize,
    aborted: Arc<AtomicBool>,
}

/// Aborts a communicator from another thread.
#[derive(Clone, Debug)]
pub struct Aborter(Arc<AtomicBool>);

impl Aborter {
    /// Has the call that is waiting, or else the next one, fail with `Aborted`.
    /// Dropping the communicator then aborts it too.
    pub fn abort(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<L: Library> Communicator<L> {
    pub(super) fn new(context: Context<L>, session: L::Session, count: usize, rank: usize) -> Self {
        Self { session: Ok(session), context, count, rank, aborted: Arc::default() }
    }

    /// How many ranks there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// This rank, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The context that it was made from, and keeps alive.
    pub fn context(&self) -> &Context<L> {
        &self.context
    }

    /// The same calls on typed and shaped arrays.
    pub fn arrays(&mut self) -> Arrays<'_, L> {
        Arrays(self)
    }

    /// Leaves at once. The other ranks' calls fail with `Aborted`, or on NCCL they time out.
    pub fn abort(self) {
        self.aborter().abort();
    }

    /// A handle with which another thread can abort it.
    pub fn aborter(&self) -> Aborter {
        Aborter(Arc::clone(&self.aborted))
    }

    /// Combines `count` elements of every rank into the root's destination. The other ranks need
    /// none. In place, the two are the same.
    #[track_caller]
    pub fn reduce<'a>(
        &mut self,
        source: impl Into<At<'a, L>>,
        destination: Option<At<'a, L>>,
        count: usize,
        element: ElementType,
        reduction: Reduction,
        root: usize,
    ) -> Result<()> {
        let call = Call::new(Collective::Reduce { root }, count, element, Some(reduction));
        self.run(call, Some(source.into()), destination)
    }

    /// Combines `count` elements of every rank into each one's destination. In place, the two are
    /// the same.
    #[track_caller]
    pub fn all_reduce<'a>(
        &mut self,
        source: impl Into<At<'a, L>>,
        destination: impl Into<At<'a, L>>,
        count: usize,
        element: ElementType,
        reduction: Reduction,
    ) -> Result<()> {
        let call = Call::new(Collective::AllReduce, count, element, Some(reduction));
        self.run(call, Some(source.into()), Some(destination.into()))
    }

    /// Combines sources that have a part of `count` elements for each rank, and gives each rank its
    /// part. In place, the destination is this rank's part of the source.
    #[track_caller]
    pub fn reduce_scatter<'a>(
        &mut self,
        source: impl Into<At<'a, L>>,
        destination: impl Into<At<'a, L>>,
        count: usize,
        element: ElementType,
        reduction: Reduction,
    ) -> Result<()> {
        let call = Call::new(Collective::ReduceScatter, count, element, Some(reduction));
        self.run(call, Some(source.into()), Some(destination.into()))
    }

    /// Copies `count` elements of the root's source to every destination. The other ranks need no
    /// source. In place, the two are the same.
    #[track_caller]
    pub fn broadcast<'a>(
        &mut self,
        source: Option<At<'a, L>>,
        destination: impl Into<At<'a, L>>,
        count: usize,
        element: ElementType,
        root: usize,
    ) -> Result<()> {
        let call = Call::new(Collective::Broadcast { root }, count, element, None);
        self.run(call, source, Some(destination.into()))
    }

    /// Copies `count` elements of each rank to its part of every destination. In place, the source
    /// is this rank's part of the destination.
    #[track_caller]
    pub fn all_gather<'a>(
        &mut self,
        source: impl Into<At<'a, L>>,
        destination: impl Into<At<'a, L>>,
        count: usize,
        element: ElementType,
    ) -> Result<()> {
        let call = Call::new(Collective::AllGather, count, element, None);
        self.run(call, Some(source.into()), Some(destination.into()))
    }

    #[track_caller]
    pub(super) fn run(
        &mut self,
        call: Call,
        source: Option<At<'_, L>>,
        destination: Option<At<'_, L>>,
    ) -> Result<()> {
        let result = self.try_run(call, source, destination);
        self.context.noted(call, result)
    }

    #[track_caller]
    fn try_run(
        &mut self,
        call: Call,
        source: Option<At<'_, L>>,
        destination: Option<At<'_, L>>,
    ) -> Result<()> {
        let operands = call.check((&self.context, self.count, self.rank), source, destination)?;
        let library = self.context.library();
        let result = match &mut self.session {
            Err(error) => return Err(error.clone().within("the communicator is dead")),
            Ok(_) if self.aborted.load(Ordering::Relaxed) => Err(aborted()),
            Ok(session) => library.run(session, call, operands, &self.aborted),
        };
        if let Err(error) = &result
            && error.kind() != CollectiveErrorKind::Mismatch
            && let Ok(session) = std::mem::replace(&mut self.session, Err(error.clone()))
        {
            library.abort(session, error);
        }
        result
    }
}

impl<L: Library> Drop for Communicator<L> {
    fn drop(&mut self) {
        if self.aborted.load(Ordering::Relaxed)
            && let Ok(session) = std::mem::replace(&mut self.session, Err(aborted()))
        {
            self.context.library().abort(session, &aborted());
        }
    }
}

pub(super) fn aborted() -> super::CollectiveError {
    CollectiveErrorKind::Aborted.because("it was aborted")
}

impl<L: Library> fmt::Debug for Communicator<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {})", self.rank, self.count)
    }
}
