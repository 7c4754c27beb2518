//! Posting chains of requests, with no allocation, lock or system call of our own.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use muslin::{Errno, PostError};
use rdma_sys::ibv_sge;

use super::errno;

/// How many requests go to the provider in one call. This many keep the frame under a page.
const BATCH_LENGTH: usize = 16;

/// What sends and receives do differently, on a queue `Q`.
pub(super) trait Request<Q> {
    /// `ibv_send_wr` or `ibv_recv_wr`.
    type Raw;

    /// `ibv_post_send`, `ibv_post_recv` or `ibv_post_srq_recv`.
    ///
    /// # Safety
    ///
    /// `head` must be a whole list of encoded requests that fit `queue`.
    unsafe fn post(queue: &Q, head: *mut Self::Raw, refused: &mut *mut Self::Raw) -> c_int;

    /// Whether a provider may be shown the request.
    ///
    /// Providers check sizes too, but in `int`: mlx5 takes 2 GiB of inline data for a negative
    /// length, which passes, and copies it.
    fn fits(&self, queue: &Q) -> bool;

    /// The result points into `self`, and for inline data at `spare`.
    fn encode(
        &self,
        queue: &Q,
        spare: &mut MaybeUninit<ibv_sge>,
        next: *mut Self::Raw,
    ) -> Self::Raw;

    fn refused(&self, errno: Errno, index: usize, queue: &Q) -> PostError;
}

/// Posts `requests` up to the first that is refused.
///
/// `observe` gets the head of each linked list just before the provider does.
#[inline]
pub(super) fn chain<Q, R: Request<Q>>(
    queue: &Q,
    requests: &[R],
    mut observe: impl FnMut(*const R::Raw),
) -> Result<(), PostError> {
    let fitting = requests.iter().take_while(|request| request.fits(queue)).count();
    let mut posted = 0;
    while posted < fitting {
        let batch = &requests[posted..fitting.min(posted + BATCH_LENGTH)];
        // SAFETY: The batch is neither empty nor too long, and its requests fit.
        if let Err((errno, index)) = unsafe { post_batch(queue, batch, &mut observe) } {
            return Err(batch[index].refused(errno, posted + index, queue));
        }
        posted += batch.len();
    }
    match requests.get(fitting) {
        Some(request) => Err(request.refused(Errno::EINVAL, fitting, queue)),
        None => Ok(()),
    }
}

/// On failure, also gives the position of the refused request.
///
/// # Safety
///
/// `batch` must hold from 1 to [`BATCH_LENGTH`] requests, all of which fit the queue.
#[inline]
unsafe fn post_batch<Q, R: Request<Q>>(
    queue: &Q,
    batch: &[R],
    observe: &mut impl FnMut(*const R::Raw),
) -> Result<(), (Errno, usize)> {
    let mut list = [const { MaybeUninit::<R::Raw>::uninit() }; BATCH_LENGTH];
    let mut spares = [const { MaybeUninit::uninit() }; BATCH_LENGTH];
    let head = list.as_mut_ptr().cast::<R::Raw>();
    for (index, (request, spare)) in batch.iter().zip(&mut spares).enumerate() {
        let is_last = index + 1 == batch.len();
        let next = if is_last { ptr::null_mut() } else { head.wrapping_add(index + 1) };
        // SAFETY: `index` is below the length of `spares`, which is that of `list`.
        unsafe { head.add(index).write(request.encode(queue, spare, next)) };
    }
    observe(head);
    let mut refused = ptr::null_mut();
    // SAFETY: The queue is live. The list is whole, and all that it points to outlasts the
    // call. The provider only reads it, and leaves addresses to the NIC, which checks them
    // against their keys (see `mlx5`). Inline data, which it does read, is a borrowed slice.
    let code = unsafe { R::post(queue, head, &mut refused) };
    errno::check(code).map_err(|errno| {
        // rxe leaves the pointer null when the kernel refuses the whole call.
        let index = (0..batch.len()).find(|&index| head.wrapping_add(index) == refused);
        (errno, index.unwrap_or(0))
    })
}
