//! The lifetime of a libibverbs object: destroyed once, on request or on drop.

use std::ffi::c_int;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muslin::backend::{Call, Failure, Object, Reporter};

use super::context::OpenDevice;
use super::errno;
use crate::host::lock;

type Destructor<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// An object of a context, which it keeps open.
///
/// Its public handle calls [`Self::destroy`] only from a method that consumes the handle, and
/// children that share it only keep it alive. So the pointer is live wherever it is used.
pub(super) struct Owned<T> {
    raw: NonNull<T>,
    destructor: Destructor<T>,
    object: Object,
    /// Whether the destructor must not be called again. The device's teardown lock orders it.
    released: AtomicBool,
    device: Arc<OpenDevice>,
}

// SAFETY: libibverbs objects may be used from any thread and from several at once. Only thread
// domains and single-threaded queues give that up, and this crate makes neither.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: As for `Send`.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `raw` must be a live object of `device` that has no other owner, and `destructor` the
    /// function that destroys it.
    pub(super) unsafe fn new(
        device: &Arc<OpenDevice>,
        raw: NonNull<T>,
        destructor: Destructor<T>,
        object: Object,
    ) -> Self {
        Self { raw, destructor, object, released: false.into(), device: Arc::clone(device) }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut T {
        self.raw.as_ptr()
    }

    pub(super) fn device(&self) -> &Arc<OpenDevice> {
        &self.device
    }

    pub(super) fn reporter(&self) -> &Reporter {
        &self.device.reporter
    }

    /// Asks the device to destroy the object, even if it has children, and logs the answer.
    #[track_caller]
    pub(super) fn destroy(&self) -> Result<(), Failure> {
        self.release()?;
        self.reporter().succeeded(Call::Destroy(self.object));
        Ok(())
    }

    pub(super) fn is_released(&self) -> bool {
        self.released.load(Ordering::Relaxed)
    }

    /// Destroys the object or gives it up for good, and says whether it is gone.
    pub(super) fn release_or_leak(&mut self) -> bool {
        let gone = self.release().is_ok();
        *self.released.get_mut() = true;
        gone
    }

    /// Destroys the object unless that has been done. Logs only a failure.
    #[track_caller]
    fn release(&self) -> Result<(), Failure> {
        let teardown = lock(&self.device.teardown);
        if self.released.load(Ordering::Relaxed) {
            return Ok(());
        }
        // SAFETY: The object is live, and its handle is being consumed or dropped, so no call is
        // using it. While it has children the device refuses, and it stays live.
        let outcome = errno::check(unsafe { (self.destructor)(self.as_ptr()) });
        self.released.store(outcome.is_ok(), Ordering::Relaxed);
        drop(teardown);
        match outcome {
            Ok(()) => Ok(()),
            Err(errno) => Err(self.reporter().failed(Call::Destroy(self.object), errno)),
        }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        self.release_or_leak();
    }
}

impl<T> fmt::Debug for Owned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Pointer::fmt(&self.raw, f)
    }
}
