//! The world that this real thread is running. Handles reach it by id, with no lock.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::State;

thread_local! {
    static CURRENT: RefCell<Option<Box<State>>> = const { RefCell::new(None) };
}

/// Tells a world from every other in the process. Nothing observable depends on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WorldId(u64);

impl WorldId {
    pub(super) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// `body` must not run the user's code, log, or suspend.
    #[inline]
    #[track_caller]
    pub(crate) fn with<R>(self, body: impl FnOnce(&mut State) -> R) -> R {
        match self.try_with(body) {
            Some(result) => result,
            None => panic!(
                "a simulated object was used outside its world: it works only while that world \
                 runs, on threads that were started through `World::host` or `Host::spawn`"
            ),
        }
    }

    /// For destructors, which do nothing outside their world.
    #[inline]
    pub(crate) fn try_with<R>(self, body: impl FnOnce(&mut State) -> R) -> Option<R> {
        with_any_world(|state| (state.id == self).then(|| body(state))).flatten()
    }
}

#[inline]
pub(crate) fn with_any_world<R>(body: impl FnOnce(&mut State) -> R) -> Option<R> {
    CURRENT.try_with(|current| current.borrow_mut().as_deref_mut().map(body)).ok().flatten()
}

/// Whether this code runs on a thread whose host has crashed.
pub(crate) fn has_crashed() -> bool {
    with_any_world(State::has_crashed) == Some(true)
}

/// Makes a world's state the current one, until this is dropped.
pub(super) struct Lease<'a>(&'a mut Option<Box<State>>);

impl<'a> Lease<'a> {
    /// Gives `None` if this thread is already running a world.
    pub(super) fn new(home: &'a mut Option<Box<State>>) -> Option<Self> {
        if CURRENT.with_borrow(Option::is_some) {
            return None;
        }
        CURRENT.set(home.take());
        Some(Self(home))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        *self.0 = CURRENT.take();
    }
}
